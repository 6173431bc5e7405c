from inspector.target.build import get_bundled_image_path
from inspector.target.qemu import build_qemu_command, find_qemu, run_until_exit

# QEMU's net/net.c lists and registers the "user" backend only if CONFIG_SLIRP is defined.
QEMU_WITHOUT_SLIRP = """\
#!/bin/sh
case "$*" in
*"-netdev help"*) "{program}" "$@" | grep -vx user; exit ;;
*"-nic user"*) echo "network backend 'user' is not compiled into this binary" >&2; exit 1 ;;
esac
exec "{program}" "$@"
"""


def test_firmware_runs_without_network_on_qemu_without_slirp(tmp_path, monkeypatch):
    wrapper = tmp_path / "qemu-system-arm"
    wrapper.write_text(QEMU_WITHOUT_SLIRP.format(program=find_qemu()))
    wrapper.chmod(0o755)
    monkeypatch.setenv("INSPECTOR_QEMU", str(wrapper))
    command = build_qemu_command(get_bundled_image_path())
    assert command[command.index("-nic") + 1] == "none"
    result = run_until_exit(command, 60, lambda _: None)
    assert result.stdout.startswith(b"Cannot start: no job has been loaded")
