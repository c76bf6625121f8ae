"""Reads codes and values from an answer or its JSON, so that tests need not know its wording."""


def finding(answer, code):
    (found,) = [each for each in answer.findings if each.code == code]
    return found


def gate(result, name):
    (row,) = [row for row in result["tables"]["gates"] if row["gate"] == name]
    return row


def fell(result):
    """Whether it was `--against` that failed."""
    row = gate(result, "against")
    return row["passed"] is False and row["value"] < row["limit"]


def blocks(answer, kind):
    return [block for section in answer.report.sections for block in section.blocks if isinstance(block, kind)]
