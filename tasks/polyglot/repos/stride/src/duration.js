const DURATION = /^(?:(\d+):(?=[0-5]\d:))?(\d+):([0-5]\d)$/;

/** Reads "26:40" or "1:21:40" as seconds. */
export function parseDuration(text) {
  const match = DURATION.exec(text);
  if (!match) {
    throw new SyntaxError(`"${text}" is not a time`);
  }
  const [, hours = 0, minutes, seconds] = match;
  return Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds);
}

/** Writes seconds as a stopwatch would, with hours only if there are any. */
export function formatDuration(total) {
  const hours = Math.floor(total / 3600);
  const minutes = Math.floor((total % 3600) / 60);
  const seconds = Math.round(total % 60);
  if (hours === 0) {
    return `${minutes}:${twoDigits(seconds)}`;
  }
  return `${hours}:${twoDigits(minutes)}:${twoDigits(seconds)}`;
}

function twoDigits(number) {
  return String(number).padStart(2, "0");
}
