"""What each step of a template does. One build from `base` serves every case."""

import pytest
from e2b import Template, wait_for_file

from conformance.packages import tiny_wheel, wee_npm_package
from conformance.waiting import LIFETIME, PATIENCE

# One build of many steps, where the CPU may be emulated.
pytestmark = pytest.mark.timeout(2 * LIFETIME)

CONTEXT = {
    "app/main.txt": b"main",
    "app/.hidden": b"hidden",
    "app/deep/a b.txt": b"deep",
    "app/ignored.log": b"ignored",
    "one.cfg": b"one",
    "two.cfg": b"two",
    "tool": b"#!/bin/sh\necho tool ran\n",
    "packages/tiny-1.0-py3-none-any.whl": tiny_wheel(),
    "packages/wee.tgz": wee_npm_package(),
}
MAKE_REPOSITORY = [
    "git init -qb trunk /opt/origin",
    "git -C /opt/origin -c user.name=A -c user.email=a@example.com commit -qm First --allow-empty",
]
START = "echo $STAGE $(id -un) $PWD > starting; sleep 2; mv starting started; exec sleep 86400"


@pytest.fixture(scope="module")
def built(ours, tmp_path_factory):
    """A sandbox of the template."""
    context, name = tmp_path_factory.mktemp("context"), ours.template_name()
    for path, content in CONTEXT.items():
        (context / path).parent.mkdir(parents=True, exist_ok=True)
        (context / path).write_bytes(content)
    (context / "app/link").symlink_to("main.txt")
    tool = {"src": "tool", "dest": "/opt/tool", "user": "root", "mode": 0o755, "gzip": False}
    template = (
        Template(file_context_path=context, file_ignore_patterns=["**/*.log"])
        .from_template("base")
        .run_cmd(["id -un > /home/user/first-user", "touch /home/user/old /home/user/doomed"])
        .run_cmd(["id -un > /opt/named-user", *MAKE_REPOSITORY], user="root")
        .copy("app", "/home/user/app", resolve_symlinks=False)
        .copy_items([{"src": "*.cfg", "dest": "/home/user/app/"}, tool])
        .copy("packages", "/opt/packages")
        .make_dir("/home/user/made/private", mode=0o700)
        .rename("/home/user/old", "/home/user/made/new")
        .make_symlink("/opt/tool", "/home/user/made/link")
        .remove("/home/user/doomed")
        .git_clone("/opt/origin", "/opt/clone", branch="trunk", user="root")
        .pip_install(["--no-index", "/opt/packages/tiny-1.0-py3-none-any.whl"])
        .npm_install(["--offline", "--no-update-notifier", "/opt/packages/wee.tgz"], g=True)
        .set_envs({"FIRST": "a b"})
        .set_envs({"STAGE": "$FIRST-c"})
        .set_user("worker")
        .set_workdir("/srv/work")
        .copy("one.cfg", "relative.cfg")
        .run_cmd("echo $STAGE > from-step")
        .set_start_cmd(START, wait_for_file("/srv/work/started"))
    )
    Template.build(template, name, request_timeout=PATIENCE)
    return ours.create(name)


def words(sandbox, script, **options):
    return sandbox.commands.run(script, timeout=PATIENCE, **options).stdout.split()


def test_a_command_runs_as_user_unless_it_names_another(built):
    assert words(built, "cat /home/user/first-user /opt/named-user", user="root") == [
        "user",
        "root",
    ]


def test_a_copied_directory_is_whole_but_for_what_is_ignored(built):
    assert built.files.read("/home/user/app/deep/a b.txt") == "deep"
    assert built.files.read("/home/user/app/.hidden") == "hidden"
    assert built.files.get_info("/home/user/app/main.txt").owner == "user"
    assert not built.files.exists("/home/user/app/ignored.log")


def test_a_pattern_adds_its_matches_to_a_directory(built):
    script = "cd /home/user/app; ls *.cfg main.txt"
    assert words(built, script, user="root") == ["main.txt", "one.cfg", "two.cfg"]


def test_a_copied_link_stays_a_link(built):
    assert words(built, "readlink /home/user/app/link", user="root") == ["main.txt"]


def test_a_copy_takes_the_owner_and_the_mode_that_it_is_given(built):
    assert words(built, "stat -c '%U %a' /opt/tool; /opt/tool") == ["root", "755", "tool", "ran"]


def test_a_relative_copy_goes_to_the_working_directory(built):
    assert built.files.read("/srv/work/relative.cfg") == "one"


def test_making_moving_linking_and_removing(built):
    made = {entry.name: entry for entry in built.files.list("/home/user/made")}
    assert made.keys() == {"private", "new", "link"}
    assert (made["private"].mode, made["link"].symlink_target) == (0o700, "/opt/tool")
    assert not built.files.exists("/home/user/old")
    assert not built.files.exists("/home/user/doomed")


def test_a_cloned_repository(built):
    assert built.git.branches("/opt/clone", user="root").current_branch == "trunk"


def test_what_pip_and_npm_install_is_on_every_users_path(built):
    assert words(built, "tiny; wee") == ["tiny", "ran", "wee", "ran"]


def test_variables_are_expanded_and_reach_later_steps(built):
    assert built.files.read("/srv/work/from-step") == "a b-c\n"


def test_variables_do_not_reach_a_sandboxs_commands(built):
    assert words(built, "echo ${STAGE-unset}") == ["unset"]


def test_the_last_user_and_directory_are_the_defaults(built):
    assert words(built, "id -un; pwd; stat -c %U .") == ["worker", "/srv/work", "worker"]
    assert built.files.get_info(built.files.write("/srv/work/new", "").path).owner == "worker"


def test_the_start_command_is_ready_and_running_after_create(built):
    assert built.files.read("/srv/work/started") == "a b-c worker /srv/work\n"
    assert words(built, "pgrep -c -u worker -fx 'sleep 86400'") == ["1"]
