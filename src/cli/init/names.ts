// What can be told from the name of a table or a column.

// These also match inside a word, as in "passwordhash". A false match costs a line of typing, and a miss is a leak.
const SECRET_PART =
  /passw|passphrase|passcode|pwd|secret|token|credential|hash|digest|crypt|cipher|session|cookie|bearer|oauth|webauthn|apikey|accesskey|privatekey|signature|recovery|two_?factor|card_?num|credit_?card|social_security/;
const SECRET_WORD =
  /(^|_)(pass|pw|key|salt|rand|seed|nonce|t?otp|mfa|2fa|pin|code|auth|authorization|jwt|cert|pem|dsn|ssn|iban|cvv|cvc|cfg|config|configuration|setting|env|variable|header|(web)?hook|payload|raw|connection)s?\d*(_|$)/;

export function looksSecret(name: string): boolean {
  return SECRET_PART.test(words(name)) || SECRET_WORD.test(words(name));
}

/** "createdAt" and "Created At" both become "created_at". */
export function words(name: string): string {
  return name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/[^\p{L}\d]+/gu, "_")
    .toLowerCase();
}

/** Makes plain identifiers that differ from each other, and from `reserved`, in any letter case. */
export function namer(reserved: string[]): (name: string) => string {
  const taken = new Set(reserved);
  return (name) => {
    const plain = name
      .replace(/\W/g, "_")
      .replace(/^(?=\d|$)/, "_")
      .slice(0, 60);
    let free = plain;
    for (let n = 2; taken.has(free.toLowerCase()); n++) free = `${plain}_${n}`;
    taken.add(free.toLowerCase());
    return free;
  };
}

/** "Companies" becomes "company", and "user_teams" becomes "user_team". */
export function singular(name: string): string {
  return words(name)
    .replace(/ies(?=_|$)/g, "y")
    .replace(/(?<=ss|us|x|ch|sh)es(?=_|$)|(?<![su])s(?=_|$)/g, "");
}
