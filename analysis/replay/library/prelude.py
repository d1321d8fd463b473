"""Python's own functions and methods, as far as they can be written in Python."""

from .intrinsics import Value, is_tensor, known, unknown


def inert(*ignored: Value, **options: Value) -> Value:
    """A function that changes nothing, and whose result is not modelled."""
    return unknown()


list_count = list_index = inert


class Stream:
    """An iterable of unknown length. A `for` takes its first item from this attribute."""

    def __init__(self, first: Value) -> None:
        self._first_item = first


def print(*values: Value, **options: Value) -> None:
    return None


def iter(iterable: Value) -> Value:
    return unknown()


def zip(*iterables: Value, strict: bool = False) -> Value:
    lists = [list(iterable) for iterable in iterables]
    return [tuple(items[i] for items in lists) for i in range(min([len(items) for items in lists]))]


def enumerate(iterable: Value, start: Value = 0) -> Value:
    first = getattr(iterable, "_first_item", unknown())
    if known(first):
        return Stream((unknown(), first))
    items = list(iterable)
    return [(start + i, items[i]) for i in range(len(items))]


def reversed(iterable: Value) -> Value:
    return list(iterable)[::-1]


def map(function: Value, *iterables: Value) -> Value:
    return [function(*items) for items in zip(*iterables)]


def sum(iterable: Value, start: Value = 0) -> Value:
    for item in iterable:
        start = start + item
    return start


def min(first: Value, *rest: Value) -> Value:
    items = [first, *rest] if rest else list(first)
    least = items[0]
    for item in items:
        least = item if item < least else least
    return least


def max(first: Value, *rest: Value) -> Value:
    return -min([-item for item in ([first, *rest] if rest else first)])


def abs(value: Value) -> Value:
    return value if is_tensor(value) or value >= 0 else -value


def round(value: Value) -> Value:
    whole = int((value + 0.5) // 1)
    return whole - whole % 2 if whole - value == 0.5 else whole


def divmod(a: Value, b: Value) -> Value:
    return a // b, a % b


def any(iterable: Value) -> Value:
    return len([item for item in iterable if item]) > 0


def all(iterable: Value) -> Value:
    return not any([not item for item in iterable])


def list_extend(items: Value, more: Value) -> None:
    items.splice(len(items), len(items), more)


def list_append(items: Value, item: Value) -> None:
    items.splice(len(items), len(items), [item])


def list_insert(items: Value, position: Value, item: Value) -> None:
    items.splice(position, position, [item])


def list_pop(items: Value, position: Value = -1) -> Value:
    item, first = items[position], position % len(items)
    items.splice(first, first + 1, [])
    return item


def list_copy(items: Value) -> Value:
    return list(items)


def dict_keys(table: Value) -> Value:
    return list(table)


def dict_values(table: Value) -> Value:
    return [table[key] for key in table]


def dict_items(table: Value) -> Value:
    return [(key, table[key]) for key in table]


def dict_get(table: Value, key: Value, default: Value = None) -> Value:
    if key in table:
        return table[key]
    return default


def dict_copy(table: Value) -> Value:
    return dict(table)


def dict_update(table: Value, other: Value) -> None:
    pairs = list(other.items() if isinstance(other, dict) else other)
    if not known(pairs):
        table[unknown()] = unknown()
    for key, value in pairs:
        table[key] = value
