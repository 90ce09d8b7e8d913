// Stands in for a browser whose user agrees at once: it only follows redirects.

await fetch(process.argv.at(-1));
