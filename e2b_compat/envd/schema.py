"""The numbers and types of the fields in envd's messages, which binary protobuf goes by.

No message's name is ever sent, so methods whose messages look alike share one here. A field has the
name that it has in JSON, so a handler sees the same message in either form.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from google.protobuf.message import Message

_Field = descriptor_pb2.FieldDescriptorProto

ENUMS = {
    "Signal": {"SIGNAL_UNSPECIFIED": 0, "SIGNAL_SIGKILL": 9, "SIGNAL_SIGTERM": 15},
    "FileType": {
        "FILE_TYPE_UNSPECIFIED": 0,
        "FILE_TYPE_FILE": 1,
        "FILE_TYPE_DIRECTORY": 2,
        "FILE_TYPE_SYMLINK": 3,
    },
    "EventType": {
        "EVENT_TYPE_UNSPECIFIED": 0,
        "EVENT_TYPE_CREATE": 1,
        "EVENT_TYPE_WRITE": 2,
        "EVENT_TYPE_REMOVE": 3,
        "EVENT_TYPE_RENAME": 4,
        "EVENT_TYPE_CHMOD": 5,
    },
}

# A type that ends in [] is repeated, and `map` is from strings to strings.
MESSAGES: dict[str, dict[int, str]] = {
    "Empty": {},
    # Processes
    "Size": {1: "uint32 cols", 2: "uint32 rows"},
    "Pty": {1: "Size size"},
    "Config": {1: "string cmd", 2: "string[] args", 3: "map envs", 4: "string cwd"},
    "Start": {1: "Config process", 2: "Pty pty", 3: "string tag", 4: "bool stdin"},
    "Selector": {1: "uint32 pid", 2: "string tag"},
    "Selected": {1: "Selector process"},
    "Input": {1: "bytes stdin", 2: "bytes pty"},
    "SendInput": {1: "Selector process", 2: "Input input"},
    "InputData": {2: "Input input"},
    "StreamInput": {1: "Selected start", 2: "InputData data", 3: "Empty keepalive"},
    "SendSignal": {1: "Selector process", 2: "Signal signal"},
    "Update": {1: "Selector process", 2: "Pty pty"},
    "Process": {1: "Config config", 2: "uint32 pid", 3: "string tag"},
    "Processes": {1: "Process[] processes"},
    "Started": {1: "uint32 pid"},
    "Output": {1: "bytes stdout", 2: "bytes stderr", 3: "bytes pty"},
    "Ended": {1: "sint32 exitCode", 2: "bool exited", 3: "string status", 4: "string error"},
    "ProcessEvent": {1: "Started start", 2: "Output data", 3: "Ended end", 4: "Empty keepalive"},
    "Following": {1: "ProcessEvent event"},
    # Files
    "OnPath": {1: "string path"},
    "ListDir": {1: "string path", 2: "uint32 depth"},
    "Move": {1: "string source", 2: "string destination"},
    "Watch": {
        1: "string path",
        2: "bool recursive",
        3: "bool includeEntry",
        4: "bool allowNetworkMounts",
    },
    "OnWatcher": {1: "string watcherId"},
    "Entry": {
        1: "string name",
        2: "FileType type",
        3: "string path",
        4: "int64 size",
        5: "uint32 mode",
        6: "string permissions",
        7: "string owner",
        8: "string group",
        9: "google.protobuf.Timestamp modifiedTime",
        10: "string symlinkTarget",
        11: "map metadata",
        12: "bool isSymlink",
    },
    "OneEntry": {1: "Entry entry"},
    "Entries": {1: "Entry[] entries"},
    "Change": {1: "string name", 2: "EventType type", 3: "Entry entry"},
    "Changes": {1: "Change[] events"},
    "Watching": {1: "Empty start", 2: "Change filesystem", 3: "Empty keepalive"},
}

# Each method's request and reply.
_METHODS = {
    "/process.Process/Start": ("Start", "Following"),
    "/process.Process/Connect": ("Selected", "Following"),
    "/process.Process/List": ("Empty", "Processes"),
    "/process.Process/SendInput": ("SendInput", "Empty"),
    "/process.Process/StreamInput": ("StreamInput", "Empty"),
    "/process.Process/CloseStdin": ("Selected", "Empty"),
    "/process.Process/SendSignal": ("SendSignal", "Empty"),
    "/process.Process/Update": ("Update", "Empty"),
    "/filesystem.Filesystem/Stat": ("OnPath", "OneEntry"),
    "/filesystem.Filesystem/ListDir": ("ListDir", "Entries"),
    "/filesystem.Filesystem/MakeDir": ("OnPath", "OneEntry"),
    "/filesystem.Filesystem/Move": ("Move", "OneEntry"),
    "/filesystem.Filesystem/Remove": ("OnPath", "Empty"),
    "/filesystem.Filesystem/WatchDir": ("Watch", "Watching"),
    "/filesystem.Filesystem/CreateWatcher": ("Watch", "OnWatcher"),
    "/filesystem.Filesystem/GetWatcherEvents": ("OnWatcher", "Changes"),
    "/filesystem.Filesystem/RemoveWatcher": ("OnWatcher", "Empty"),
}


def _describe_field(message: descriptor_pb2.DescriptorProto, number: int, declared: str) -> None:
    kind, name = declared.split()
    field = message.field.add(name=name, number=number)
    if kind == "map":
        pair = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
        _describe_field(pair, 1, "string key")
        _describe_field(pair, 2, "string value")
        kind = f"{pair.name}[]"
    field.label = _Field.LABEL_REPEATED if kind.endswith("[]") else _Field.LABEL_OPTIONAL
    if (kind := kind.removesuffix("[]")).islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type, field.type_name = (
            _Field.TYPE_ENUM if kind in ENUMS else _Field.TYPE_MESSAGE,
            kind,
        )


def _classes() -> dict[str, Any]:
    # In this edition a field that was not sent can be told from a zero, as it can in JSON.
    file = descriptor_pb2.FileDescriptorProto(
        name="space/envd.proto",
        package="space.envd",
        syntax="editions",
        edition=descriptor_pb2.EDITION_2023,
        dependency=[timestamp_pb2.DESCRIPTOR.name],
    )
    for name, values in ENUMS.items():
        file.enum_type.add(name=name, value=[{"name": k, "number": n} for k, n in values.items()])
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, declared in fields.items():
            _describe_field(message, number, declared)
    built = descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    types = built.message_types_by_name
    return {name: message_factory.GetMessageClass(types[name]) for name in MESSAGES}


_CLASSES = _classes()
METHODS: dict[str, tuple[type[Message], type[Message]]] = {
    path: (_CLASSES[request], _CLASSES[reply]) for path, (request, reply) in _METHODS.items()
}
