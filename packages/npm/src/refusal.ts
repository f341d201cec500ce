interface Details {
  control: string;
  source?: string | undefined;
  approval?: string | undefined;
  ran?: boolean;
  cause?: unknown;
}

/** Says that a call was not allowed, or could not be decided. Its message is fit for a model or a person. */
export class Refusal extends Error {
  override readonly name = "Refusal";
  /** The check that refused, such as `rate_count`. It is `unavailable` if the broker gave no proper answer. */
  readonly control: string;
  /** The position of the rule that decided. */
  readonly source: string | undefined;
  /** The id under which the call is parked, if it still waits for a person. */
  readonly approval: string | undefined;
  /** True if the tool did run, and only its result is withheld. */
  readonly ran: boolean;

  constructor(message: string, details: Details) {
    super(message, "cause" in details ? { cause: details.cause } : undefined);
    this.control = details.control;
    this.source = details.source;
    this.approval = details.approval;
    this.ran = details.ran ?? false;
  }
}

export function unavailable(reason: string, cause?: unknown): Refusal {
  return new Refusal(`denied [unavailable]: ${reason}`, { control: "unavailable", cause });
}

export function malformed(reason: string): Refusal {
  return new Refusal(`denied [malformed]: ${reason}`, { control: "malformed" });
}

export function nonsense(): Refusal {
  return unavailable("the answer is not one that this version of umwelt-broker gives: check the URL");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
