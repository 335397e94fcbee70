from upsweep._cli.main import app

app(prog_name="upsweep")
