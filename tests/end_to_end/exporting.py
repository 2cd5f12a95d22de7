"""Joins exported programs into one, which compiles far sooner than a program for each."""

import re

INCLUDE = re.compile("^#include.*", re.MULTILINE)


def one_program(sources: dict[str, str], prelude: str = "") -> str:
    """The program's argument is the name of the source to run.

    Each source sees the headers of all the sources, then the prelude, and nothing else.
    """
    headers = dict.fromkeys(line for source in sources.values() for line in INCLUDE.findall(source))
    text = "\n".join([*headers, prelude, ""])
    main = "#include <cstring>\nint main(int, char** words) {\n"
    for number, (name, source) in enumerate(sources.items()):
        space = f"export{number}_" + re.sub(r"\W", "_", name, flags=re.ASCII)  # a compiler's errors cite it
        body = INCLUDE.sub("", source).replace("int main()", "void main()")
        text += f'namespace {space} {{\n#line 1 "repro.cu"\n{body}}}\n'
        main += f'  if (!strcmp(words[1], "{name}")) {space}::main();\n'
    return text + main + "}\n"
