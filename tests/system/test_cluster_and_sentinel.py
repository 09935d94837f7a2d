"""FalkorDB 4.22.1 as a cluster and under Sentinel, and migration to it from the embedded engine."""

import time
from contextlib import ExitStack

import pytest
import redis

from cordonsite.supervisor import binaries
from tests.support import production_falkordb
from tests.support.api_client import ApiClient, build_report, parse_error
from tests.support.failover_load import run_verified_load
from tests.support.instance import CordonInstance, find_free_port, suspend_processes, wait_until

pytestmark = pytest.mark.long

PASSWORD = "word"


@pytest.fixture
def start_redis(shared_directory, start_process):
    """Return a function that starts a Redis server and returns a client with `process`, `port` and `url` attributes."""

    def start_server(*options, graphs=True, port=None, first=()):
        port = port or find_free_port()
        (directory := shared_directory / str(port)).mkdir(exist_ok=True)
        durability_options = ["--appendonly", "yes", "--appendfsync", "always", "--masterauth", PASSWORD]
        module = (
            [*durability_options, "--loadmodule", production_falkordb.install_module(), "CMD_INFO", "no"]
            if graphs
            else []
        )
        connection_options = ["--bind", "127.0.0.1", "--port", port, "--requirepass", PASSWORD]
        client = redis.Redis("127.0.0.1", port, password=PASSWORD, decode_responses=True, protocol=2)
        client.process = start_process(
            binaries.get_server_path(), *first, *connection_options, *options, *module, cwd=directory
        )
        client.port, client.url = port, f"falkor://:{PASSWORD}@127.0.0.1:{port}"
        wait_until(lambda: "Ready to accept" in (log := client.process.log.read_text()) or "Sentinel ID" in log)
        return client

    return start_server


def build_instance(directory, start_redis, *servers):
    redis_url = start_redis(graphs=False).url.replace("falkor", "redis")
    return CordonInstance(
        directory, "--no-demo", CORDON_FALKORDB_URL=" ".join(node.url for node in servers), CORDON_REDIS_URL=redis_url
    )


def start_cluster_node(start_redis, port=None, bus_port=None):
    timeout_options = ("--cluster-node-timeout", 2000, "--repl-diskless-sync-delay", 0)
    return start_redis(
        "--cluster-enabled", "yes", "--cluster-port", bus_port or find_free_port(), *timeout_options, port=port
    )


def start_cluster(start_redis, primaries, replicas=0):
    """Start a cluster. Return its primaries, then one replica for each of the first `replicas` primaries."""
    nodes = [start_cluster_node(start_redis) for _ in range(primaries + replicas)]
    for index, node in enumerate(nodes[:primaries]):
        node.execute_command(
            "CLUSTER", "ADDSLOTSRANGE", 16384 * index // primaries, 16384 * (index + 1) // primaries - 1
        )
    for node in nodes:
        node.execute_command("CLUSTER", "MEET", "127.0.0.1", nodes[0].port, get_bus_port(nodes[0]))
    for primary, replica in zip(nodes, nodes[primaries:], strict=False):
        name = primary.execute_command("CLUSTER", "MYID")
        wait_until(lambda r=replica, name=name: f"{name} " in r.execute_command("CLUSTER", "NODES"))
        replica.execute_command("CLUSTER", "REPLICATE", name)
    wait_until(lambda: is_cluster_ready(nodes, replicas))
    return nodes


def get_bus_port(node):
    return node.config_get("cluster-port")["cluster-port"]


def is_cluster_ready(nodes, replicas):
    return sum(node.info("replication").get("master_link_status") == "up" for node in nodes) == replicas and all(
        "cluster_state:ok" in node.execute_command("CLUSTER", "INFO")
        and node.execute_command("CLUSTER", "NODES").count("slave ") == replicas
        for node in nodes
    )


def kill_primary_with_unreplicated_writes(primary, replica):
    """Disconnect `replica`, kill `primary` while it has unreplicated writes, and wait for the failover."""
    with suspend_processes(replica.process.pid):
        primary.execute_command("CLIENT", "KILL", "TYPE", "replica")
        time.sleep(0.5)
        primary.process.kill()
    wait_until(lambda: replica.info("replication")["role"] == "master")


def test_a_log_from_the_embedded_engine_gives_the_same_graph(tmp_path, start_redis):
    (tmp_path / "old").mkdir()
    embedded, external = CordonInstance(tmp_path / "old"), build_instance(tmp_path, start_redis, start_redis())
    with embedded:
        original_digest = embedded.create_operator("reader", "earthquake-exercise", "viewer").get_json("/digest")
        embedded.run_command("export_log", str(tmp_path / "log"), "--tenant", "earthquake-exercise").check_returncode()
    with external:
        external.run_command("restore", str(tmp_path / "log"), "--tenant", "moved", "--complete").check_returncode()
        assert original_digest["digest"] in external.run_checked("verify", "--tenant", "moved")
    # The newer engine also opens the embedded engine's data directory.
    embedded.environment["CORDON_FALKORDB_MODULE"] = production_falkordb.install_module()
    assert original_digest["digest"] in embedded.run_command("verify", "--tenant", "earthquake-exercise").stdout


def test_tenants_spread_over_a_cluster_of_three(tmp_path, start_redis):
    nodes = start_cluster(start_redis, primaries=3)
    assert "cordon.E003" in CordonInstance(tmp_path, CORDON_FALKORDB_URL=nodes[0].url).run_command("check").stderr
    cordon = build_instance(tmp_path, start_redis, *nodes)
    nodes[2].execute_command("GRAPH.CONFIG", "SET", "RESULTSET_SIZE", 10_000)
    assert "RESULTSET_SIZE is 10000" in cordon.run_command("check").stderr
    nodes[2].execute_command("GRAPH.CONFIG", "SET", "RESULTSET_SIZE", -1)
    with cordon:
        admin_clients = []
        while not all(node.execute_command("GRAPH.LIST") for node in nodes):
            admin_clients.append(cordon.create_tenant(f"t{len(admin_clients)}", "open"))
        for index, admin_client in enumerate(admin_clients):
            agent = cordon.add_agent(admin_client, "a")
            agent.send_claim("s", "p", index, epoch=agent.acquire_lease("s"), note="A secret.")
        assert [
            [belief["value"] for belief in admin_client.list_items("/beliefs")] for admin_client in admin_clients
        ] == [[index] for index in range(len(admin_clients))]
        assert admin_clients[0].post_json("/redactions", text="a secret", reason="Pasted.")["count"] == 1
        for arguments in (["rebuild", "--tenant", "t1"], ["verify", "--tenant", "t0"], ["exercise", "compliance"]):
            result = cordon.run_command(*arguments)
            assert not result.returncode, result.stderr


def test_a_cluster_waits_for_a_replica_that_was_down_when_cordon_started(tmp_path, start_redis):
    primary, replica = start_cluster(start_redis, primaries=1, replicas=1)
    with build_instance(tmp_path, start_redis, primary) as cordon:
        token = cordon.add_agent(cordon.create_tenant("ops", "open"), "a").token
        with ExitStack() as stack:
            with suspend_processes(replica.process.pid):
                wait_until(lambda: "slave,fail " in primary.execute_command("CLUSTER", "NODES"))
                agent = ApiClient(stack.enter_context(cordon.run_second_server()), token)
                assert parse_error(agent.post("/reports", json=build_report(1))) == (503, "unavailable")
            assert agent.post_json("/reports", **build_report(1))["duplicate"]


def test_a_cluster_waits_for_a_replica_that_is_added_while_cordon_runs(tmp_path, start_redis):
    [primary] = start_cluster(start_redis, primaries=1)
    with build_instance(tmp_path, start_redis, primary) as cordon:
        agent = cordon.add_agent(cordon.create_tenant("ops", "open"), "a")
        replica, primary_id = start_cluster_node(start_redis), primary.execute_command("CLUSTER", "MYID")
        replica.execute_command("CLUSTER", "MEET", "127.0.0.1", primary.port, get_bus_port(primary))
        wait_until(lambda: f"{primary_id} " in replica.execute_command("CLUSTER", "NODES"))
        replica.execute_command("CLUSTER", "REPLICATE", primary_id)
        wait_until(lambda: is_cluster_ready([primary, replica], replicas=1))
        with suspend_processes(replica.process.pid):
            responses = (agent.post("/reports", json=build_report(number)) for number in range(5000))
            assert parse_error(next(response for response in responses if response.is_error)) == (503, "unavailable")
        agent.post_json("/reports", **build_report(1))


def test_killing_each_primary_of_a_cluster_loses_nothing_and_repeats_no_epoch(tmp_path, start_redis):
    nodes = start_cluster(start_redis, primaries=3, replicas=3)
    with build_instance(tmp_path, start_redis, *nodes) as cordon, run_verified_load(cordon) as load:
        for index in range(3):
            load.wait_for_progress()
            bus_port = get_bus_port(nodes[index])
            kill_primary_with_unreplicated_writes(nodes[index], nodes[index + 3])
            nodes[index] = start_cluster_node(start_redis, nodes[index].port, bus_port)
            wait_until(lambda: is_cluster_ready(nodes, replicas=3))


@pytest.fixture
def sentinel_group(shared_directory, start_redis):
    """Return a primary, its replica and a list of three Sentinels."""
    primary = start_redis("--repl-diskless-sync-delay", "0")
    replica = start_redis("--replicaof", "127.0.0.1", primary.port, "--repl-diskless-sync-delay", "0")
    wait_until(lambda: replica.info("replication")["master_link_status"] == "up")
    sentinels = []
    for index in range(3):
        lines = [
            f"monitor graphs 127.0.0.1 {primary.port} 2",
            f"auth-pass graphs {PASSWORD}",
            "down-after-milliseconds graphs 1000",
            "failover-timeout graphs 5000",
        ]
        (config := shared_directory / f"sentinel{index}.conf").write_text(
            "".join(f"sentinel {line}\n" for line in lines)
        )
        sentinels.append(start_redis(graphs=False, first=[config, "--sentinel"]))
    wait_until(
        lambda: all(
            len(node.sentinel_sentinels("graphs")) == 2 and node.sentinel_slaves("graphs") for node in sentinels
        )
    )
    return primary, replica, sentinels


def test_neither_a_write_nor_its_duplicate_is_acknowledged_before_the_replica_has_it(
    tmp_path, start_redis, sentinel_group
):
    _, replica, sentinels = sentinel_group
    with build_instance(tmp_path, start_redis, *sentinels) as cordon:
        agent = cordon.add_agent(cordon.create_tenant("ops", "open"), "a")
        with suspend_processes(replica.process.pid):
            assert [parse_error(agent.post("/reports", json=build_report(1))) for _ in range(2)] == [
                (503, "unavailable")
            ] * 2
            assert not list((tmp_path / "data/archive").rglob(f"*-{agent.get_json('/me')['seq']:012}-????????.jsonl"))
        assert agent.post_json("/reports", **build_report(1))["duplicate"]


def test_a_write_waits_for_both_of_two_replicas(tmp_path, start_redis, sentinel_group):
    primary, _, sentinels = sentinel_group
    second_replica = start_redis("--replicaof", "127.0.0.1", primary.port)
    wait_until(lambda: all(len(sentinel.sentinel_slaves("graphs")) == 2 for sentinel in sentinels))
    with build_instance(tmp_path, start_redis, *sentinels) as cordon:
        agent = cordon.add_agent(cordon.create_tenant("ops", "open"), "a")
        with suspend_processes(second_replica.process.pid):
            assert parse_error(agent.post("/reports", json=build_report(1))) == (503, "unavailable")
        assert agent.post_json("/reports", **build_report(1))["duplicate"]


def test_a_server_without_the_config_command_must_confirm_each_write_with_waitaof(tmp_path, start_redis):
    restricted_server = start_redis("--rename-command", "CONFIG", "SETUP")
    cordon = build_instance(tmp_path, start_redis, restricted_server)
    restricted_server.execute_command("SETUP", "SET", "appendfsync", "everysec")
    with cordon:
        agent = cordon.add_agent(cordon.create_tenant("ops", "open"), "a")
        wait_count = restricted_server.info("commandstats")["cmdstat_waitaof"]["calls"]
        agent.post_json("/reports", **build_report(1))
        assert restricted_server.info("commandstats")["cmdstat_waitaof"]["calls"] > wait_count
    restricted_server.execute_command("SETUP", "SET", "appendonly", "no", "maxmemory-policy", "allkeys-lru")
    errors = cordon.run_command("check").stderr
    assert "appendonly is no" in errors
    assert "maxmemory-policy is allkeys-lru" in errors


def test_killing_the_primary_under_load_loses_nothing_and_repeats_no_epoch(tmp_path, start_redis, sentinel_group):
    primary, replica, sentinels = sentinel_group

    def has_healthy_replica(sentinel):
        return any(
            replica_info["flags"] == "slave" and replica_info["master-link-status"] == "ok"
            for replica_info in sentinel.sentinel_slaves("graphs")
        )

    with build_instance(tmp_path, start_redis, *sentinels) as cordon, run_verified_load(cordon) as load:
        for _ in range(3):
            load.wait_for_progress()
            kill_primary_with_unreplicated_writes(primary, replica)
            options = ("--replicaof", "127.0.0.1", replica.port, "--repl-diskless-sync-delay", "0")
            primary, replica = replica, start_redis(*options, port=primary.port)
            wait_until(lambda: all(map(has_healthy_replica, sentinels)))
