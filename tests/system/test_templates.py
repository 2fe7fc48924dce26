"""Building templates with the SDK, from a real registry."""

import gzip
import itertools
import tarfile
import time

import httpx
import pytest
from e2b import BuildException, SandboxException, Template, wait_for_file, wait_for_timeout

from core.host import programs
from core.machines.guest_kit import GuestKit
from tests.harness import counter, registry
from tests.harness.cache import CACHE
from tests.harness.hosts import ThisMachine
from tests.harness.internet import PRIVATE
from tests.harness.ledger import NO_POOLS
from tests.harness.marks import slow_on_firecracker
from tests.harness.registry import LOCAL, LOGIN, REMOTE, archive, member
from tests.harness.servers import eventually, serving

PROFILE = b'export PATH=/usr/bin:/bin\nfor f in /etc/profile.d/*.sh; do . "$f"; done\n'
numbers = itertools.count()


@pytest.fixture(scope="module", autouse=True)
def images(registry_program, internet):
    """`tiny` has busybox alone: neither Python nor a C library, no bash and no package manager."""
    kit = GuestKit(CACHE)
    busybox = kit.parts.path / "tools/bin/busybox"
    applets = set(programs.run(busybox, "--list").decode().split()) - {"busybox"}
    first = archive(
        member("bin/busybox", busybox.read_bytes()),
        *(member(f"bin/{name}", type=tarfile.SYMTYPE, linkname="busybox") for name in applets),
        member("etc/profile", PROFILE),
        *(member(f"data/{name}", b"old") for name in ("removed", "emptied/old")),
    )
    second = archive(
        member("data/.wh.removed"),
        member("data/emptied/.wh..wh..opq"),
        member("data/emptied/new"),
        member(
            "data/setuid", b"x", mode=0o4755, uid=7, pax_headers={"SCHILY.xattr.user.e2b.a": "b"}
        ),
        member("data/twin", type=tarfile.LNKTYPE, linkname="data/setuid"),
        member("opt/tool/bin/tool", b"#!/bin/sh\necho tool\n"),
    )
    env = ["PATH=/opt/tool/bin:/usr/bin:/bin", "FROM_IMAGE=image", "BEATEN=image"]
    with registry.running(registry_program, internet):
        registry.push("library/tiny", [first, second], Env=env, User="7", WorkingDir="/data")
        registry.push("library/tiny:arm", [first], architecture="arm64")
        yield


def serving_builds(*more):
    flags = ("--egress-private-allow", "localhost", "--registry-mirror", f"http://{LOCAL}")
    limits = ("--ready-timeout", "10", "--max-template-size", "64", "--disk", "128")
    return serving(ThisMachine(), "container", *flags, *limits, *more)


@pytest.fixture(scope="module")
def builder(internet):
    with serving_builds() as server:
        yield server


@pytest.fixture(scope="module")
def unpooled_builder(internet):
    with serving_builds(*NO_POOLS) as server:
        yield server


@pytest.fixture
def name():
    return f"made-{next(numbers)}"


def build(server, template, name, **options):
    """Returns the log."""
    lines = []
    Template.build(
        template,
        name,
        on_build_logs=lambda e: lines.append(e.message),
        **{**server.options, **options},
    )
    return lines


def tiny(**options):
    return Template(**options).from_image("tiny")


def out(sandbox, script, **options):
    return sandbox.commands.run(script, timeout=240, **options).stdout.split()


@slow_on_firecracker
def test_every_kind_of_step_and_a_start_command(request, runtime, create, tmp_path, name):
    server = request.getfixturevalue("builder" if runtime == "container" else runtime)
    (tmp_path / "app").mkdir()
    (tmp_path / "app/main").write_text("copied")
    start = "echo $STAGE $RANDOM$RANDOM $(id -un) > started; exec sleep 9999"
    template = (
        Template(file_context_path=tmp_path)
        .from_image(f"{REMOTE}/library/tiny", **LOGIN)
        .set_user("worker")
        .set_workdir("/srv/app")
        .set_envs({"STAGE": "build-$FROM_IMAGE"})
        .copy("app", ".")
        .run_cmd("echo $STAGE $(id -un) $PWD $(cat main) > built")
        .set_start_cmd(start, wait_for_file("started"))
    )
    log = build(server, template, name, memory_mb=256, cpu_count=1)
    assert "No package manager could supply sudo, so it is missing." in log
    first, second = (create(server, template=name, envs={"BEATEN": "sandbox"}) for _ in range(2))
    assert Template.delete(name, **server.options)

    assert out(first, "cat built") == ["build-image", "worker", "/srv/app", "copied"]
    assert out(first, "id -un; pwd; echo ${STAGE-unset}") == ["worker", "/srv/app", "unset"]
    assert out(first, "echo $FROM_IMAGE $BEATEN; tool") == ["image", "sandbox", "tool"]
    assert out(first, "echo $BEATEN", envs={"BEATEN": "command"}) == ["command"]
    assert out(first, "ls -A /data /data/emptied; stat -c '%a %u %h' /data/twin") == [
        *("/data:", "emptied", "setuid", "twin", "/data/emptied:", "new", "4755", "7", "2")
    ]
    assert first.files.get_info("/data/setuid").metadata == {"a": "b"}
    link_to_modules = ["/lib", "/lib/modules", f"/lib/modules/{out(first, 'uname -r')[0]}"]
    added = out(first, "find /lib* /usr/bin/skopeo /.image 2> /dev/null; id -un", user="user")
    assert added == [*(link_to_modules if runtime == "firecracker" else []), "user"]
    started = [out(each, "cat started; pidof sleep") for each in (first, second)]
    assert [(stage, user) for stage, _, user, _pid in started] == [("build-image", "worker")] * 2
    assert (started[0][1] == started[1][1]) == (runtime == "firecracker")  # Run once, or for each.


def test_a_step_may_remove_the_working_directory(builder, create, name):
    move = "touch main && mv /srv/app/* /opt/ && rm -rf /srv/app"
    template = tiny().set_user("root").set_workdir("/srv/app").run_cmd(move).run_cmd("rmdir $PWD")
    build(builder, template, name)

    assert out(create(builder, template=name), "pwd; ls . /opt/main") == [
        *("/srv/app", "/opt/main", ".:")
    ]


@pytest.mark.slow
def test_a_rebuild_runs_only_what_changed_and_disturbs_nothing(builder, create, name):
    def version(last):
        steps = tiny().run_cmd("echo $RANDOM$RANDOM > first").run_cmd(f"echo {last} > last")
        return steps.set_start_cmd("touch /tmp/up", wait_for_timeout(1000))

    def ran(log):
        return [line for line in log if line.startswith(("FROM", "Adding", "[", "Starting:"))]

    build(builder, version(1), name)
    running, paused = (create(builder, template=name) for _ in range(2))
    counter.start(running)
    paused.pause(mode="filesystem")
    began = time.monotonic()
    assert ran(build(builder, version(1), name)) == []
    print(f"An unchanged rebuild took {time.monotonic() - began:.2f} s")
    assert ran(build(builder, version(2), name)) == [
        "[2/2] RUN echo 2 > last",
        "Starting: touch /tmp/up",
    ]

    (first,) = out(running, "cat first")
    assert out(create(builder, template=name), "cat first last") == [first, "2"]
    assert out(paused.connect(), "cat last") == out(running, "cat last") == ["1"]
    assert counter.add(running, 1) == 1
    assert len(ran(build(builder, version(2), name, skip_cache=True))) == 6
    assert out(create(builder, template=name), "cat first") != [first]


@pytest.mark.slow
def test_the_end_of_a_build_trusts_new_authorities_and_logs_the_start(builder, create, name):
    subject = "-subj /CN=Ours -keyout /dev/null -out /usr/local/share/ca-certificates/ours.crt"
    template = (
        Template().from_template("base").run_cmd(f"openssl req -x509 -nodes {subject}", "root")
    )
    log = build(builder, template.set_start_cmd("echo up; touch /tmp/up", "ls /tmp/up"), name)
    expected = ["Running start command", "Waiting for template to be ready: ls /tmp/up"]
    expected += ["[ready] [stdout]: /tmp/up", "Template is ready"]
    assert [line for line in log if line in expected] == expected
    assert "[start] [stdout]: up" in log
    out(create(builder, template=name), "openssl verify /usr/local/share/ca-certificates/ours.crt")


def test_copies_of_a_container_run_the_start_command_again(builder, create, name):
    build(
        builder,
        tiny().set_start_cmd("echo up >> starts; touch /dev/shm/up", wait_for_file("/dev/shm/up")),
        name,
    )
    sandbox = create(builder, template=name)
    build(builder, Template().from_template(name).set_user("other").set_workdir("/w"), f"{name}-2")
    assert out(create(builder, template=f"{name}-2"), "cat /home/user/starts; pwd") == ["up", "/w"]
    with sandbox.fork()[0] as fork:
        assert out(fork, "cat starts") == ["up"] * 2
    sandbox.pause(mode="filesystem")
    assert out(sandbox.connect(), "cat starts") == ["up"] * 2


def test_from_a_dockerfile_and_from_another_template(builder, create, tmp_path, name):
    for path in ("a.txt", "b.txt", "c.md", "tree/deep/.hidden"):
        (tmp_path / path).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / path).write_text(path)
    dockerfile = f"""
        FROM {LOCAL}/library/tiny
        ARG ONLY_IN_BUILD=yes
        RUN mkdir -p /merged/deep && touch /merged/deep/old && ln -s merged /link
        COPY *.txt /texts/
        COPY --chown=user c.md /renamed
        COPY tree /link
        COPY c.md /home/user/new/.
        RUN echo $ONLY_IN_BUILD > /arg
    """
    build(builder, Template(file_context_path=tmp_path).from_dockerfile(dockerfile), name)
    child = Template(file_context_path=tmp_path).from_template(name)
    build(builder, child.copy("a.txt", "mine", mode=0o600), f"{name}-child")
    sandbox = create(builder, template=f"{name}-child")
    assert out(sandbox, "cat /arg /renamed; echo ${ONLY_IN_BUILD-,}") == ["yes", "c.md,"]
    assert out(sandbox, "stat -c %U /home/user/new /home/user/new/c.md") == ["user"] * 2
    assert out(sandbox, "ls -A /texts; ls -A /merged/deep") == ["a.txt", "b.txt", ".hidden", "old"]
    assert out(sandbox, "stat -c '%U %a' mine; stat -c %U /renamed") == ["user", "600", "user"]


def test_the_directories_that_a_copy_makes_belong_to_its_owner(builder, create, tmp_path, name):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").touch()
    dockerfile = """
        FROM tiny
        USER user
        COPY --chown=user:user tree/file /opt/one/deep/file
        COPY --chown=user:user tree /opt/two/../three/deep
        RUN mkdir /opt/one/beside /opt/three/beside
    """
    build(builder, Template(file_context_path=tmp_path).from_dockerfile(dockerfile), name)
    owners = out(create(builder, template=name), "stat -c %U /opt /opt/one/deep /opt/three/deep")
    assert owners == ["root", "user", "user"]


def test_a_user_given_by_number_keeps_its_home_and_groups(builder, create, name):
    dockerfile = """
        FROM tiny
        RUN echo app:x:1234:77::/srv/app:/bin/sh >> /etc/passwd
        RUN printf 'video:x:44:user,app\\naudio:x:29:apple\\n' >> /etc/group
        USER 4321
        RUN echo $(id -u) $HOME > /tmp/stranger
        USER 1234
    """
    build(builder, Template().from_dockerfile(dockerfile), name)
    sandbox = create(builder, template=name)
    assert out(sandbox, "id -un; id -G; echo $HOME") == ["app", "77", "44", "/srv/app"]
    assert out(sandbox, "cat /tmp/stranger") == ["4321", "/home/4321"]


def test_base_stands_in_for_the_default_image(builder, create, name):
    for _ in range(2):
        log = build(builder, Template().from_base_image().run_cmd("python -V > version"), name)
        assert "e2bdev/base cannot be pulled, so this server's base stands in for it." in log
    assert out(create(builder, template=name), "cat version")[0] == "Python"


def test_tags_listing_and_deleting(builder, create, name):
    options = builder.options
    assert not Template.exists(name, **options)
    first = Template.build(tiny().run_cmd("echo 1 > n"), f"{name}:one", tags=["default"], **options)
    second = Template.build(tiny().run_cmd("echo 2 > n"), name.upper(), **options)
    assert Template.exists(name, **options)
    assert first.template_id == second.template_id
    assert Template.assign_tags(f"{name}:one", ["stable"], **options).build_id == first.build_id
    Template.remove_tags(name, ["one"], **options)
    tags = {tag.tag: tag.build_id for tag in Template.get_tags(name, **options)}
    assert tags == {"stable": first.build_id, "default": second.build_id}
    references = {
        f"default/{name}:stable": "1",
        f"{name}:{first.build_id}": "1",
        first.template_id: "2",
    }
    for reference, expected in references.items():
        assert out(create(builder, template=reference), "cat n") == [expected]
    with pytest.raises(
        SandboxException, match=f"404: tag 'one' does not exist for template '{name}'"
    ):
        builder.create(template=f"{name}:one")

    info = Template.get_info(name, **options)
    assert (info.names, info.spawn_count, info.build_count) == ([f"default/{name}"], 3, 2)
    pages, builds = Template.list_builds(name, limit=1, **options), []
    while pages.has_next:
        builds += [each.build_id for each in pages.next_items()]
    assert builds == [second.build_id, first.build_id]
    assert first.template_id in [each.template_id for each in Template.list(**options).next_items()]
    assert first.template_id in builder.api.get("/templates").text
    assert Template.delete(name, **options)
    assert not Template.delete(name, **options)
    assert first.build_id not in builder.host.sh(f"ls {builder.data_dir}/store/builds")


def test_teams_share_neither_names_nor_cache_nor_uploads(builder, create, tmp_path, name):
    other = builder.space("keys", "create", "--team", "other")
    (tmp_path / "file").write_text(name)
    template = tiny(file_context_path=tmp_path).copy("file", "file")
    build(builder, template, name)
    for reference in (name, f"default/{name}"):
        with pytest.raises(SandboxException, match="404"):
            builder.create(template=reference, api_key=other)
    log = build(builder, template, name, api_key=other)
    assert not [line for line in log if "CACHED" in line or "Skipping upload" in line]

    assert builder.api.patch(f"/v2/templates/{name}", json={"public": True}).is_success
    assert create(builder, template=f"default/{name}", api_key=other).files.read("file") == name
    assert not Template.delete(f"default/{name}", **{**builder.options, "api_key": other})


FAILURES = {
    "failed to pull image 'missing'": Template().from_image("missing"),
    "authentication required|unauthorized": Template().from_image(f"{REMOTE}/library/tiny:other"),
    "failed to pull image 'private.test": Template().from_image("private.test/library/tiny"),
    "is not an image's name": Template().from_image("dir:/etc"),
    "is for 'arm64'": Template().from_image("tiny:arm"),
    "template 'missing' not found": Template().from_template("missing"),
    "failed to run command 'exit 3': exit status 3": tiny().run_cmd("true").run_cmd("exit 3"),
    "unauthenticated: invalid username: 'nobody-here'": tiny().run_cmd("id", user="nobody-here"),
    "ready command did not pass in 10 s.*not yet": tiny().set_ready_cmd("echo not yet; false"),
    "start command exited with status 9": tiny().set_start_cmd("exit 9", "false"),
}


@pytest.fixture(scope="module")
def steady(builder):
    build(builder, tiny().run_cmd("echo steady > state"), "steady")
    return "steady"


@pytest.mark.parametrize("message", FAILURES)
def test_a_failure_is_explained_and_the_last_build_stays(
    builder, steady, internet, create, message
):
    internet.reset()
    with pytest.raises(BuildException, match=message):
        build(builder, FAILURES[message], steady)
    assert not internet.at(PRIVATE)
    assert out(create(builder, template=steady), "cat state") == ["steady"]


def register(server, name):
    made = server.api.post("/v3/templates", json={"name": name}).json()
    return made["templateID"], f"/templates/{made['templateID']}/builds/{made['buildID']}"


def outcome(server, path):
    def status():
        reply = server.api.get(f"{path}/status").json()
        return reply["status"] != "building" and reply

    return eventually(status, 120)


@pytest.mark.parametrize(
    "members",
    [
        [member("../outside")],
        [member("/etc/outside")],
        [member("link", type=tarfile.SYMTYPE, linkname="/etc"), member("link/outside")],
        [member("link", type=tarfile.LNKTYPE, linkname="../etc/passwd")],
    ],
    ids=["parent", "absolute", "symlink", "hard link"],
)
def test_an_archive_whose_paths_leave_its_root(builder, name, members):
    template_id, path = register(builder, name)
    link = builder.api.get(f"/templates/{template_id}/files/{name}").json()["url"]
    assert httpx.put(link, content=gzip.compress(archive(*members))).is_success
    steps = [
        {"type": "RUN", "args": ["true"]},
        {"type": "COPY", "args": [".", "/x"], "filesHash": name},
    ]
    assert (
        builder.api.post(f"/v2{path}", json={"fromImage": "tiny", "steps": steps}).status_code
        == 202
    )
    reason = outcome(builder, path)["reason"]
    assert reason["step"] == "2"
    assert "leaves its root" in reason["message"]


def test_uploads_need_their_link_and_have_a_limit(builder, name):
    template_id, _ = register(builder, name)
    ask = f"/templates/{template_id}/files/{name}"
    link = builder.api.get(ask).json()["url"]
    assert httpx.put(link.replace(name, "another"), content=b"x").status_code == 403
    too_much = httpx.put(link, content=iter([bytes(2**20)] * 65))
    assert (too_much.status_code, "--max-template-size" in too_much.text) == (413, True)
    assert not builder.api.get(ask).json()["present"]
    assert not builder.host.sh(f"find {builder.data_dir}/store/uploads -name '*.partial'")


@pytest.mark.slow
@pytest.mark.parametrize("end", ["KILL", "TERM", "delete"])
def test_a_build_that_is_cut_short(unpooled_builder, name, end):
    builder = unpooled_builder

    def workshops():
        return builder.host.sh(f"ls {builder.data_dir}/store/sandboxes")

    started = Template.build_in_background(
        tiny().run_cmd("echo live; sleep 999"), name, **builder.options
    )
    path = f"/templates/{started.template_id}/builds/{started.build_id}"
    eventually(lambda: '"live"' in builder.api.get(f"{path}/status").text)
    assert workshops()
    assert builder.api.post("/v3/templates", json={"name": name}).status_code == 409
    if end == "delete":
        assert Template.delete(name, **builder.options)
    else:
        builder.stop(end)
        builder.start()
        assert "the server stopped during the build" in outcome(builder, path)["reason"]["message"]
    eventually(lambda: not workshops())
