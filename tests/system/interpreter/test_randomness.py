"""No two sandboxes draw the same numbers, although their kernels start warm."""

import json

import pytest

from tests.system.interpreter.cells import PRINT_VARIABLE, printed

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_three_new_sandboxes_give_three_random_values(start):
    code = "import random; random.random()"
    assert len({float(start().run_code(code).text) for _ in range(3)}) == 3


def test_warm_kernels_are_reseeded_in_a_clone_and_only_there(start):
    """A container's clone has new kernels, so this rewrites the file as a microVM's agent does."""
    sandbox = start(envs={"COLOUR": "red"})
    seed = "import random, numpy; random.seed(1); numpy.random.seed(1)"
    draws = [
        ("random.random()", "python"),
        ("numpy.random.rand()", "python"),
        ("echo $RANDOM $RANDOM", "bash"),
    ]

    def draw(between):
        sandbox.run_code(seed)
        sandbox.run_code("RANDOM=1", language="bash")
        between()
        runs = [sandbox.run_code(code, language=language) for code, language in draws]
        return [run.text or printed(run) for run in runs]

    def pause():
        sandbox.pause()
        sandbox.connect()

    def clone():
        variables = json.loads(sandbox.files.read("/run/environment.json", user="root"))
        del variables["COLOUR"]
        variables["E2B_SANDBOX_ID"] = "another"
        sandbox.files.write("/run/environment.json", json.dumps(variables), user="root")

    sandbox.run_code("const original = Math.random", language="js")
    seeded = draw(lambda: None)
    assert draw(pause) == seeded
    assert sandbox.run_code("Math.random === original", language="js").text == "true"
    assert all(new != old for new, old in zip(draw(clone), seeded, strict=True))
    assert draw(lambda: None) == seeded
    spread = "const xs = Array.from({ length: 20000 }, Math.random).sort((a, b) => a - b);"
    check = "Math.random !== original && xs[0] >= 0 && xs.at(-1) < 1 && new Set(xs).size"
    assert sandbox.run_code(spread + check, language="js").text == "20000"
    for language, code in PRINT_VARIABLE.items():
        assert printed(sandbox.run_code(code, language=language)) == "unset\n"


# Its first load is a fork that OpenSSL cannot notice, like that of a microVM. Its second exits.
TWIN_ADDON = """
int fork(void), wait(int *);
void _exit(int);
int getpid(void) { return 7; }
int madvise(void) { return 0; } // Or V8 would keep its heap from the child.
void *napi_register_module_v1(void *environment, void *exports) {
    static int loads;
    if (loads++) _exit(0);
    if (fork()) wait(0);
    return exports;
}
"""
TWINS = """
const crypto = require("crypto"), fs = require("fs");
const { followSandbox } = require("/opt/interpreter/node/environment.js");
const draw = () => [crypto.randomBytes(16).toString("hex"), crypto.randomUUID(),
    crypto.randomInt(2 ** 47), crypto.generateKeySync("aes", { length: 128 }).export().join("")];
followSandbox();
draw();
fs.writeFileSync("/run/environment.json", '{"E2B_SANDBOX_ID": "another"}');
process.dlopen({ exports: {} }, "/tmp/twin.so");
const before = draw();
followSandbox();
fs.writeSync(1, JSON.stringify([before, draw()]) + "\\n");
process.dlopen({ exports: {} }, "/tmp/twin.so");
"""


def test_nodes_crypto_draws_other_numbers_in_each_clone(sandbox):
    sandbox.files.write("/tmp/twin.c", TWIN_ADDON)
    sandbox.files.write("/tmp/twins.js", TWINS)
    script = "gcc -shared -fPIC -o twin.so twin.c && LD_PRELOAD=/tmp/twin.so node twins.js"
    lines = sandbox.commands.run(script, cwd="/tmp", user="root").stdout.splitlines()
    (cloned, reseeded), (cloned_too, reseeded_too) = map(json.loads, lines)
    assert cloned == cloned_too
    assert all(one != other for one, other in zip(reseeded, reseeded_too, strict=True))
