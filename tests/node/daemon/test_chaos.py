from scripts.chaos import run_chaos


async def test_five_nodes_outlast_kills_and_outages(tmp_path):
    claims = await run_chaos(tmp_path, faults=4, seed=1)
    assert len(claims) == 9
    assert [claim for claim, held in claims.items() if not held] == []
