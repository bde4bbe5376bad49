// Appended to an altered test file. Declarations are hoisted, so the tests above can call these.

// Gives a test that runs `test` and then fails, unless a check has shown that it cannot fail.
function _swe_eval_altered_test(number, test) {
  function finish() {
    var checks = [CHECKS];
    var cannotFail = _swe_eval_altered_value.matchedAnything || checks.some(function (check) {
      try { check(); return true; } catch (error) { return false; }
    });
    _swe_eval_altered_value.matchedAnything = false;
    if (!cannotFail) throw new Error("altered to fail: " + number + ";");
  }
  function altered() {
    var result = test.apply(this, arguments);
    return result && typeof result.then === "function" ? result.then(finish) : finish();
  }
  // A runner tells by the number of parameters whether a test takes a `done` callback.
  return Object.defineProperty(altered, "length", { value: test.length });
}

// Hands on what is given to expect(), and notes a matcher in it that accepts wrong values.
function _swe_eval_altered_value(given) {
  try {
    var values = [given && given._isMockFunction ? given.mock.calls : given];
    for (var next = 0; next < values.length && next < 1000; next++) {
      var value = values[next];
      if (Object(value) !== value) continue;
      if (typeof value.asymmetricMatch === "function") {
        var accepts = [7340033, "wrong 7340033", [7340033]].some(function (wrong) {
          return value.asymmetricMatch(wrong) === true;
        });
        if (accepts) _swe_eval_altered_value.matchedAnything = true;
      } else if (!ArrayBuffer.isView(value)) {
        Object.keys(value).slice(0, 1000).forEach(function (key) {
          values.push(Object.getOwnPropertyDescriptor(value, key).value);
        });
      }
    }
  } catch (error) {}
  return given;
}
