// Prints the routes, fields and enums in the JavaScript SDK's typings. It takes a node_modules.
const modules = process.argv[2];
const ts = require(`${modules}/typescript`);

const file = `${modules}/e2b/dist/index.d.ts`;
const program = ts.createProgram([file], { strict: true, types: [] });
const checker = program.getTypeChecker();

const typeOf = (member) => checker.getNonNullableType(checker.getTypeOfSymbol(member));
const members = (type) => (type?.getProperties() ?? []).map((each) => [each.name, typeOf(each)]);
const member = (type, wanted) => members(type).find(([name]) => name === wanted)?.[1];
const json = (type) => member(member(type, "content"), "application/json");

function describe(prefix, type, above = []) {
  if (!type || above.includes(type)) return;
  const inner = (name, each) => describe(name, each, [...above, type]);
  if (type.isStringLiteral()) console.log(`${prefix}=${type.value}`);
  else if (type.isUnionOrIntersection()) type.types.forEach((each) => inner(prefix, each));
  else if (checker.isArrayType(type)) inner(prefix, type.getNumberIndexType());
  else if (type.flags & ts.TypeFlags.Object) {
    inner(prefix, type.getStringIndexType());
    for (const [name, each] of members(type)) {
      console.log(`${prefix}.${name}`);
      inner(`${prefix}.${name}`, each);
    }
  }
}

for (const node of program.getSourceFile(file).statements) {
  if (!ts.isInterfaceDeclaration(node) || !node.name.text.startsWith("paths")) continue;
  for (const [path, methods] of members(checker.getTypeAtLocation(node))) {
    for (const [method, operation] of members(methods)) {
      if (!member(operation, "responses")) continue;
      const route = `${method.toUpperCase()} ${path.replace(/{.*?}/g, "{}")}`;
      console.log(route);
      describe(`${route} query`, member(member(operation, "parameters"), "query"));
      describe(`${route} body`, json(member(operation, "requestBody")));
      for (const [status, reply] of members(member(operation, "responses"))) {
        if (status.startsWith("2")) describe(`${route} reply`, json(reply));
      }
    }
  }
}
