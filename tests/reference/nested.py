"""Cells as nested lists, where a null at any depth hides all below it."""

import math


def elements_of(cell, shape):
    if not shape:
        return [cell]
    return [element for part in cell or [None] * shape[0] for element in elements_of(part, shape[1:])]


def cell_of(elements, shape):
    if not shape:
        return elements[0]
    size = math.prod(shape[1:])
    return [cell_of(elements[at * size : (at + 1) * size], shape[1:]) for at in range(shape[0])]


def each_element(cell, shape, change, place=()):
    """A cell of `change(place, element)`, where `place` has the position on each of the cell's axes."""
    if not shape:
        return change(place, cell)
    parts = enumerate(cell or [None] * shape[0])
    return [each_element(part, shape[1:], change, (*place, at)) for at, part in parts]


def element_at(cell, place):
    for at in place:
        cell = cell[at] if isinstance(cell, list) else cell
    return cell


def flat_place(place, shape):
    return sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(place))


def hollow(cell):
    """A tensor of nothing but nulls counts as a null, since verbs that work on elements may make one of the other."""
    if not isinstance(cell, list):
        return cell
    parts = [hollow(part) for part in cell]
    return None if parts and all(part is None for part in parts) else parts
