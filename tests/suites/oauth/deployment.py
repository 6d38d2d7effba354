"""Two live nodes behind nginx, with TLS and a path prefix, as the guide to going live sets them up.

The same nginx stands in for a hosted agent's own site. All of it listens on loopback.
"""

import re
import shutil
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from server import BINARY, ROOT, eventually

PREFIX = "/shop"
# Only the browser is told that these lead to loopback.
AGENT_HOST, AGENT_APP_HOST = "agent.example", "app.agent.example"
GUIDE = (ROOT / "docs/guides/going-live.md").read_text()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def certify(folder: Path) -> None:
    """Writes `ca.pem`, and the `cert.pem` and `key.pem` that it vouches for."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    authority = "-keyout ca.key -out ca.pem -subj /CN=suite -addext keyUsage=keyCertSign"
    leaf = "-keyout key.pem -out cert.pem -subj /CN=localhost -CA ca.pem -CAkey ca.key"
    leaf += " -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost"
    for options in [authority, leaf]:
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)


@contextmanager
def listening(command: list[str], port: int, env: Mapping[str, str] | None) -> Iterator[None]:
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            eventually(command[0], lambda: process.poll() is not None or is_listening(port))
            assert process.poll() is None, f"{command[0]} exited"
            yield
        finally:
            process.terminate()


class Deployment(ExitStack):
    """Runs for the length of a `with` block. `folder` has been through `certify`."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        super().__init__()
        self.folder, self.port, self.agent_port = folder, free_port(), free_port()
        self.url = f"https://localhost:{self.port}{PREFIX}"
        self.agent_site = f"https://{AGENT_HOST}:{self.agent_port}"
        self.documents = folder / "documents"
        self.env = {
            **env,
            "JOBLEDGER_PUBLIC_URL": self.url,
            "JOBLEDGER_WEBHOOK_ALLOW": "127.0.0.1",
            "SSL_CERT_FILE": str(folder / "ca.pem"),
        }
        self.node_ports = [free_port(), free_port()]
        self.node_url = f"http://127.0.0.1:{self.node_ports[0]}"

    def start(self) -> None:
        brand = shutil.copytree(ROOT / "brands/lingua", self.folder / "brand")
        settings = brand / "brand.toml"
        settings.write_text(f'signup = "open"\n{settings.read_text()}')
        bootstrap = [str(BINARY), "bootstrap", "--brand", str(brand)]
        self.operator_key = subprocess.check_output(bootstrap, env=self.env, text=True).strip()
        for port in self.node_ports:
            serve = [str(BINARY), "serve", "--brand", str(brand), "--listen", f"127.0.0.1:{port}"]
            self.enter_context(listening(serve, port, self.env))
        self.documents.mkdir()
        self.route_well_known(True)
        (self.folder / "nginx.conf").write_text(self._settings())
        nginx = ["/usr/sbin/nginx", "-e", "stderr", "-c", "nginx.conf", "-p", str(self.folder)]
        self.enter_context(listening(nginx, self.port, None))

    def route_well_known(self, is_routed: bool) -> None:
        """Whether anything outside the prefix reaches the nodes."""
        marker = self.folder / "unrouted"
        marker.unlink(missing_ok=True) if is_routed else marker.touch()

    def _settings(self) -> str:
        [guide] = re.findall(r"```nginx\n(.*?)```", GUIDE, re.DOTALL)
        well_known = "location /.well-known/oauth- {"
        for written, here in {
            "listen 443": f"listen 127.0.0.1:{self.port}",
            "/etc/ssl/example/": "",
            "/var/log/nginx/": "",
            # Every person in these tests has the same address.
            "burst=10": "burst=1000",
            "127.0.0.1:8787": "nodes",
            well_known: f"{well_known} if (-f {self.folder}/unrouted) {{ return 404; }}",
        }.items():
            assert written in guide, written
            guide = guide.replace(written, here)
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        return f"""
            daemon off; master_process off; pid pid; error_log stderr crit; events {{}}
            http {{
                access_log off; {"".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                upstream nodes {{ {"".join(f"server 127.0.0.1:{it};" for it in self.node_ports)} }}
                {guide}
                server {{
                    listen 127.0.0.1:{self.agent_port} ssl;
                    ssl_certificate cert.pem; ssl_certificate_key key.pem;
                    root {self.documents}; default_type text/html;
                    # As a hosted agent's does, it sends the browser on to yet another site.
                    location = /callback {{
                        return 302 https://{AGENT_APP_HOST}:{self.agent_port}/done?$args;
                    }}
                    location = /done {{ return 200 "<h1>Back at the agent</h1>"; }}
                    location = /moved.json {{ return 302 /client.json; }}
                    location = /slow.json {{ limit_rate 10; }}
                }}
            }}"""
