// The package's main file prints a warning on Node 20 when it is imported. These are the parts behind it.
declare module "oidc-provider/lib/provider.js" {
  export { Provider } from "oidc-provider";
}

declare module "oidc-provider/lib/helpers/errors.js" {
  import type { errors } from "oidc-provider";
  export const InvalidTarget: typeof errors.InvalidTarget;
  export const InvalidGrant: typeof errors.InvalidGrant;
}
