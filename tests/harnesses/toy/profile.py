"""The whole profile of a made-up harness."""

from hardwon.harnesses.launching import Launch, flag, save
from hardwon.harnesses.profile import HOOK_EVENTS, Profile
from hardwon.harnesses.stream import Reader, Text


class ToyReader(Reader):
    def read(self, line):
        self.answer, self.finished = line["said"], True
        yield Text(line["said"])


class Toy(Profile):
    name, title, oldest, install = "toy", "Toy", "1.0.0", "get toy"
    home_variable, home_folder = "TOY_HOME", ".toy"
    reader = ToyReader
    project_rules = rule_marks = ("TOY.md",)
    sends_arguments = True

    def launch(self, request, folder, binary):
        setup = {"system": request.instructions, "tools": request.tools and vars(request.tools)}
        return Launch(["work", save(folder, "setup.json", setup)], request.prompt)

    def launch_question(self, request, schema, folder, binary):
        asked = f"{request.instructions}\n{request.prompt}"
        return Launch(["answer", *flag("--model", request.model)], asked)

    def judge_model(self, route):
        return "small"

    def wire(self, wiring):
        settings = self.home() / "settings.json"
        for event in HOOK_EVENTS:
            wiring.add_hook(settings, event)
        wiring.set(settings, ["tools"], wiring.command("call"))

    def obstacles(self, wiring, cwd, binary):
        if wiring.read(self.home() / "settings.json").get("muted"):
            yield "Toy is muted."

    def account(self, route, env):
        return str(self.home(env))

    def confining_args(self, work, private):
        return []


PROFILE = Toy()
