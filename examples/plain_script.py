"""Scale a service after a person approves. The reviewer may edit the arguments.

pip install ./client
CORDON_TOKEN=... python examples/plain_script.py
"""

from cordon_client import Cordon, Denied

cordon = Cordon()


@cordon.gate(subject="{service}")
def scale_service(service: str, replicas: int) -> None:
    print(f"Scaling {service} to {replicas}.")


print("Waiting for a person, in the inbox.", flush=True)
try:
    scale_service("checkout", replicas=10)
except Denied as denial:
    print(denial)
