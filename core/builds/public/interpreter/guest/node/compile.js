// Turns a cell into a script: no types, no `export`, and each `import` as a call.
"use strict";
const { parse } = require("acorn");
const { simple: walk } = require("acorn-walk");

const TYPESCRIPT = { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true };
const SYNTAX = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
};

exports.compile = function (cell, language) {
  let code = language === "typescript" ? require("sucrase").transform(cell, TYPESCRIPT).code : cell;
  const edits = [];
  const replace = (start, end, text) => edits.push({ start, end, text });
  const unexport = ({ start, end, declaration }) => replace(start, declaration?.start ?? end, ";");
  walk(parse(code, SYNTAX), {
    ImportDeclaration: (node) => replace(node.start, node.end, importAsCall(node)),
    ImportExpression: ({ start }) => replace(start, start + "import".length, "__import"),
    ExportNamedDeclaration: unexport,
    ExportDefaultDeclaration: unexport,
  });
  for (const { start, end, text } of edits.sort((a, b) => b.start - a.start)) {
    const lineBreaks = code.slice(start, end).replace(/[^\n]/g, ""); // Keeps tracebacks true.
    code = code.slice(0, start) + text + lineBreaks + code.slice(end);
  }
  return code;
};

function importAsCall({ source, specifiers, attributes = [] }) {
  const pairs = attributes.map(({ key, value }) => `${key.raw ?? key.name}: ${value.raw}`);
  const call = `await __import(${source.raw}, { with: { ${pairs} } })`;
  const bindings = specifiers.map(({ type, local, imported }) => {
    if (type === "ImportNamespaceSpecifier") return `${local.name} = ${call}`;
    return `{ ${imported?.raw ?? imported?.name ?? "default"}: ${local.name} } = ${call}`;
  });
  return `const ${bindings.length ? bindings : `{} = ${call}`};`;
}
