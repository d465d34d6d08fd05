"""Files of allocations for the tests, as the exporter and as a patched ggml write them."""

import csv
import io
import random

MIB = 1 << 20
COLUMNS = (
    "tensor_id,tensor_view_src_id,tensor_view_offs,tensor_name,buffer_id,buffer_name,offset,size,"
    "op,type,shape,first_use,last_use,storage,scratch_offset,scratch_size"
)
HEADER = COLUMNS.split(",")
COMPUTE, WEIGHTS, CACHE, NIL = "0xc000", "0xd000", "0xe000", "(nil)"

# Each as it is in a file, and as it should be shown.
AWKWARD_NAMES = {
    "</script><script>window.ran=1</script>": "</script><script>window.ran=1</script>",
    "<img src=x onerror=window.ran=1> &amp; <!--": "<img src=x onerror=window.ran=1> &amp; <!--",
    'say "a, b"\\ ]]> {DATA} {}': 'say "a, b"\\ ]]> {DATA} {}',
    "'=SUM(A1)": "=SUM(A1)",
    "''tis": "'tis",
    "bad \udcff\udcc3 é 模型": "bad \\xff\\xc3 é 模型",
    "two\nlines \x1b[2J \u202e\u2028\uffff": "two\\x0alines \\x1b[2J \\u202e\\u2028\\uffff",
}


class Allocations:
    def __init__(self):
        self.rows = []

    def add(self, name, op, offset, size, uses=("", ""), storage="transient", buffer=COMPUTE, **extra):
        row = [hex(0x1000 + 368 * len(self.rows)), NIL, 0, name, buffer, "" if buffer == NIL else "CPU", offset, size]
        row += [op, "f32", f"{size // 4}x1x1x1", *uses, storage, "", ""]
        self.rows.append(dict(zip(HEADER, row, strict=True)) | extra)
        return self.rows[-1]

    def view(self, source, offset, size):
        uses = source["first_use"], source["last_use"]
        place = source["offset"] + offset, size, uses, source["storage"], source["buffer_id"]
        name = f"{source['tensor_name']} (view)"
        return self.add(name, "VIEW", *place, tensor_view_src_id=source["tensor_id"], tensor_view_offs=offset)

    def text(self, columns=HEADER, cell=str, **dialect):
        """`cell` writes each number."""
        out = io.StringIO()
        writer = csv.writer(out, **({"lineterminator": "\n"} | dialect))
        writer.writerow(columns)
        writer.writerows([cell(row[c]) if isinstance(row[c], int) else row[c] for c in columns] for row in self.rows)
        return out.getvalue()

    def unquoted_eight_columns(self):
        lines = [HEADER[:8], *([str(row[column]) for column in HEADER[:8]] for row in self.rows)]
        return "".join(",".join(line) + "\n" for line in lines)

    def save(self, path):
        path.write_text(self.text(), errors="surrogateescape")
        return path


def small():
    """Seven nodes. MiB alive at each, by hand: 5 4 4 4 7 4 5, and 1 at the end; the buffer has 8.

    address 7 |             S            S is scratch
            6 |             W
            5 |             W
            4 | q  q  q  q  q  e  e      e takes over q's bytes
            3 | q  q  q  q  q  e  e
            2 | q  q  q  q  q  e  e
            1 | q  q  q  q  q  e  e      W is `wide`
            0 | t                 o  o   t is the input, o the output
    """
    plan = Allocations()
    plan.add("token_embd.weight", "NONE", 0, 3 * MIB, (0, 0), "client", WEIGHTS)
    for layer in range(2):
        start, half = (3 + 2 * layer) * MIB, MIB // 2
        plan.add(f"blk.{layer}.attn_q.weight", "NONE", start, half, (0, 4), "client", WEIGHTS)
        plan.add(f"blk.{layer}.ffn_up.weight", "NONE", start + half, 3 * half, (4, 4), "client", WEIGHTS)
        cache = plan.add(f"cache_k_l{layer}", "NONE", layer * MIB, MIB, (2, 2), "client", CACHE)
    plan.add("tokens", "NONE", 0, MIB, (0, 0), "input")
    q = plan.add("q-0", "MUL_MAT", MIB, 4 * MIB, (0, 5))
    plan.view(q, 2 * MIB, MIB)
    plan.view(cache, 0, MIB // 4)
    plan.add("scores-0", "MUL_MAT", 0, 64 * MIB, storage="fused", buffer=NIL)
    plan.add("wide-0", "MUL_MAT", 5 * MIB, 2 * MIB, (4, 4), scratch_offset=7 * MIB, scratch_size=MIB)
    plan.add("exp-0", "EXP", MIB, 4 * MIB, (5, 6))
    plan.add("result", "SUM", 0, MIB, (6, 7), "output")
    return plan


def with_names(names):
    """All alive at once, each in a MiB of its own."""
    plan = Allocations()
    for index, name in enumerate(names):
        plan.add(name, "ADD", index * MIB, MIB, (0, len(names) - 1))
    return plan


def scattered(count, seed, unit=1):
    """Random ranges and lifetimes, which overlap as no real plan's do."""
    generator = random.Random(seed)
    plan = Allocations()
    for node in range(count):
        size, offset = generator.randrange(12) * unit, generator.randrange(80) * unit
        plan.add(f"{'abcdefghijkl'[node % 12]}-{node}", "ADD", offset, size, (node, node + generator.randrange(9)))
    return plan
