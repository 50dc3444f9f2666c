def test_the_demo_records_replays_drifts_and_forks_without_the_users_provider(cli, upstream):
    output = cli("demo", "--dir", "stage").stdout

    assert "scripted" in output
    assert output.count("agent: I have refunded $4,800") == 2
    assert "no drift, 0 live calls" in output
    assert "[-friendly-]{+formal+}" in output
    assert "1 step from the recording, 2 live calls" in output
    assert "account manager will review" in cli("replay", "escalated", cwd=cli.folder / "stage").stdout
    assert upstream.requests == []
    assert "I have refunded" in cli("replay", "refund", cwd=cli.folder / "stage").stdout


def test_the_demo_leaves_a_folder_in_use_alone(cli):
    (cli.folder / "prompt.txt").write_text("mine")

    assert "not empty" in cli("demo", "--dir", ".", status=2).stderr
    assert (cli.folder / "prompt.txt").read_text() == "mine"
