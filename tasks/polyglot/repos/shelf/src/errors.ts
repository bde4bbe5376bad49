/** A request that the library's rules do not allow. The message can be shown to the reader. */
export class Refusal extends Error {
  override name = "Refusal";
}
