"""The routes, fields and enums of an installed SDK. None of its code is run."""

import ast
import base64
import re
import subprocess
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, timestamp_pb2

_Field = descriptor_pb2.FieldDescriptorProto


def of_python(package):
    lines = set()
    for models in package.glob("**/client/models"):
        classes = {
            node.name: node
            for path in models.glob("*.py")
            for node in ast.parse(path.read_text()).body
            if isinstance(node, ast.ClassDef)
        }
        for path in models.parent.glob("api/*/[!_]*.py"):
            lines.update(_of_operation(path.read_text(), classes))
    descriptors = [
        node.args[0].value
        for path in package.glob("envd/*/*_pb.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "file_desc"
    ]
    return _checked(lines | _of_descriptors(descriptors))


def of_javascript(node, modules):
    """`modules` has the packages e2b and typescript."""
    command = [node, Path(__file__).with_name("typings.cjs"), modules]
    lines = set(subprocess.check_output(command, text=True).splitlines())
    source = (modules / "e2b/dist/index.js").read_text()
    encoded = re.findall(r'fileDesc\)?\(\s*"([A-Za-z0-9+/]+)', source)
    return _checked(lines | _of_descriptors(base64.b64decode(each + "==") for each in encoded))


def of_messages(path, request, reply):
    """The lines of one RPC, from the descriptors of its two messages."""

    def below(prefix, message):
        for field in message.fields:
            kind = _Field.Type.Name(field.type).removeprefix("TYPE_").lower()
            name = f"{prefix}.{field.json_name}"
            yield f"{name} #{field.number} {kind}{'[]' * field.is_repeated}"
            for value in field.enum_type.values if field.enum_type else ():
                yield f"{name}={value.name} #{value.number}"
            if field.message_type:
                yield from below(name, field.message_type)

    return {(rpc := f"RPC {path}"), *below(f"{rpc} body", request), *below(f"{rpc} reply", reply)}


def _checked(lines):
    """An SDK that is laid out anew must not pass for one that has nothing new."""
    for known in (
        "POST /sandboxes body.network.allowOut",
        "GET /v2/sandboxes query.state=paused",
        "GET /sandboxes/{} reply.lifecycle.onTimeout=kill",
        "RPC /process.Process/Start body.process.cmd #1 string",
        "RPC /filesystem.Filesystem/Stat reply.entry.size #4 int64",
    ):
        assert known in lines, f"This SDK cannot be read as before: it seems to lack {known}."
    return lines


def _of_descriptors(files):
    (pool := descriptor_pool.DescriptorPool()).AddSerializedFile(
        timestamp_pb2.DESCRIPTOR.serialized_pb
    )
    lines = set()
    for serialised in files:
        file = descriptor_pb2.FileDescriptorProto.FromString(serialised)
        file.dependency[:] = [timestamp_pb2.DESCRIPTOR.name]  # The JavaScript leaves imports out.
        for service in pool.AddSerializedFile(file.SerializeToString()).services_by_name.values():
            for method in service.methods:
                path = f"/{service.full_name}/{method.name}"
                lines |= of_messages(path, method.input_type, method.output_type)
    return lines


def _of_operation(source, classes):
    """Reads a module that openapi-python-client has generated."""
    method, url = (re.search(rf'"{key}": f?"(.*?)"', source)[1] for key in ("method", "url"))
    yield (route := f"{method.upper()} {re.sub('{.*?}', '{}', url)}")
    functions = {n.name: n for n in ast.parse(source).body if isinstance(n, ast.FunctionDef)}
    types = {_bare(each.arg): each.annotation for each in functions["_get_kwargs"].args.kwonlyargs}
    for key in re.findall(r'params\["(.*?)"\] =', source):
        yield f"{route} query.{key}"
        yield from _of_type(f"{route} query.{key}", types[_bare(key)], classes)
    if "body" in types:
        yield from _of_type(f"{route} body", types["body"], classes)
    successes = {name: node for name, node in classes.items() if name != "Error"}
    yield from _of_type(f"{route} reply", functions["_parse_response"].returns, successes)


def _bare(name):
    return name.replace("_", "").lower()


def _of_type(prefix, annotation, classes):
    for name in set(re.findall(r"\w+", ast.unparse(annotation))) & classes.keys():
        body, others = classes[name].body, {k: v for k, v in classes.items() if k != name}
        yield from (f"{prefix}={each.value.value}" for each in body if isinstance(each, ast.Assign))
        types = {
            each.target.id: each.annotation for each in body if isinstance(each, ast.AnnAssign)
        }
        if any_key := types.pop("additional_properties", None):
            yield from _of_type(prefix, any_key, others)
        keys = re.findall(r"d\.pop\('(.*?)'", ast.unparse(classes[name]))
        for key, kind in zip(keys, types.values(), strict=True):
            yield f"{prefix}.{key}"
            yield from _of_type(f"{prefix}.{key}", kind, others)
