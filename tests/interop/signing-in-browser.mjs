// The BROWSER of `login`: signs in at oidc-provider, and takes the answer back.

import { browse } from "./authorization-server.mjs";

await fetch(await browse(process.argv[2]));
