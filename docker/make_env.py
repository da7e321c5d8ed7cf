"""Writes a random value into `.env` for each secret that compose.yaml requires. Those that are there stay."""

import re
import secrets
from base64 import urlsafe_b64encode
from pathlib import Path


def new_secret(name: str) -> str:
    """Hexadecimal digits need no escaping in a URL, and are never taken for an option."""
    if name.endswith("FERNET_KEY"):
        return urlsafe_b64encode(secrets.token_bytes(32)).decode()
    return secrets.token_hex(32)


def main() -> None:
    folder = Path(__file__).parent
    env = folder / ".env"
    env.touch(mode=0o600)
    lines = env.read_text().splitlines()
    required = set(re.findall(r"\$\{(\w+):\?", (folder / "compose.yaml").read_text()))
    missing = sorted(required - {line.partition("=")[0] for line in lines})
    lines += [f"{name}={new_secret(name)}" for name in missing]
    env.write_text("\n".join(lines) + "\n")
    print(f"Secrets added to {env}: {len(missing)}. Log in to Airflow as admin, with AIRFLOW_ADMIN_PASSWORD.")


if __name__ == "__main__":
    main()
