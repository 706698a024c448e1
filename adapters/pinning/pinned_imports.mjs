// Has `import "NAME"` find the pinned package first, wherever the adapter's own files are.
import module from "node:module";
import { pathToFileURL } from "node:url";
import { isMainThread } from "node:worker_threads";

const root = pathToFileURL(`${process.env.ACE_SUT_ROOT}/`).href;

export async function resolve(specifier, context, next) {
  const { parentURL } = context;
  if (/^[./#]|:/.test(specifier) || parentURL?.startsWith(root)) return next(specifier, context);
  try {
    return await next(specifier, { ...context, parentURL: new URL("../package.json", root).href });
  } catch (error) {
    if (error.code !== "ERR_MODULE_NOT_FOUND") throw error;
    return next(specifier, { ...context, parentURL });
  }
}

if (isMainThread) module.register(import.meta.url);
