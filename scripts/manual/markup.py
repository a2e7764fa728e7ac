"""Small pieces of Markdown."""


def table(headings, rows):
    def line(cells):
        return "|" + "|".join(str(cell).replace("|", r"\|") for cell in cells) + "|"

    return "\n".join([line(headings), "|" + "---|" * len(headings), *map(line, rows)])


def code(language, text):
    return f"```{language}\n{text.strip()}\n```"


def sentence(text):
    """A line of help, with a capital and a full stop."""
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
