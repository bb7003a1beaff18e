SOURCE = """
import typer
import rlplug

app = typer.Typer()

@app.command()
def greet(name: str):
    print(f"hello {name}")

commands = {word: rlplug.Command(summary="Say hello.", app=f"{__name__}:{app}")
            for word, app in {"greet": "app", "list": "app", "lost": "nothing"}.items()}
card = rlplug.Addon(summary="Greets.", hooks=None, commands=commands)
"""


def test_a_card_adds_a_command_but_cannot_replace_one(cli, install):
    install("greeter", "addons", "greeter", SOURCE, "card")
    assert cli("greet you").out == "hello you\n"
    assert "Say hello." in cli("--help").out
    assert "Algorithms" in cli("list").out


def test_a_broken_or_twice_claimed_command_names_its_packages(cli, install):
    install("greeter", "addons", "greeter", SOURCE, "card")
    assert "'lost' from greeter is broken" in cli("lost").err
    install("rival", "addons", "rival", SOURCE, "card")
    outcome = cli("greet you")
    assert outcome.code == 2
    assert "greeter" in outcome.err
    assert "rival" in outcome.err
