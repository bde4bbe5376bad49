// The whole of a worker's script. Matching is done there, so that an endless one can be stopped.
function searchPieces() {
  const LINE_LENGTH = 300;

  async function unpack(packed) {
    const text = atob(packed);
    const bytes = new Uint8Array(text.length);
    for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
    return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
  }

  // Gives what comes before the match, the match and the rest, cut to fit.
  function quote(line, { index, 0: whole }) {
    const match = whole.slice(0, LINE_LENGTH);
    const [before, after] = [line.slice(0, index).trimStart(), line.slice(index + match.length).trimEnd()];
    const room = LINE_LENGTH - match.length;
    const kept = Math.min(before.length, Math.max(Math.floor(room / 3), room - after.length));
    return [
      (kept < before.length ? "…" : "") + before.slice(before.length - kept),
      match,
      after.slice(0, room - kept) + (after.length > room - kept ? "…" : ""),
    ];
  }

  function search(passages, { regex, isPlain, speakers, most }) {
    const counts = {}; // of hits, for each speaker that is on record
    const hits = [];
    for (const [step, speaker, subAgent, text] of passages) {
      if (!speakers.includes(speaker)) continue;
      counts[speaker] ??= 0;
      // A regular expression may depend on where a line ends, so it cannot be tried on the whole.
      if (isPlain && !regex.any.test(text)) continue;
      const chosen = /[^\0-\x7f]/.test(text) ? regex.any : regex.ascii;
      for (const line of text.split("\n")) {
        const match = chosen.exec(line);
        if (!match) continue;
        counts[speaker]++;
        if (hits.length < most) hits.push({ step, speaker, subAgent, parts: quote(line, match) });
      }
    }
    return { counts, hits, total: Object.values(counts).reduce((sum, count) => sum + count, 0) };
  }

  onmessage = async ({ data, ports: [port] }) => {
    try {
      const passages = await unpack(data.packed);
      port.postMessage(passages.length ? search(passages, data) : { lacks: "trajectory" });
    } catch {
      port.postMessage({ lacks: "piece" });
    }
  };
}
