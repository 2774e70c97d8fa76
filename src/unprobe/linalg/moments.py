"""Streaming float64 moments of vectors and of the concepts that label them."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce

import torch

from unprobe.linalg.devices import sums_by_class
from unprobe.linalg.rows import Matrix, float64_device, read, rounding, spans, working_dtype
from unprobe.linalg.subspaces import RANK_TOLERANCE, add_upper_gram, mirrored, orthonormalise, row_products
from unprobe.linalg.whitening import Colouring, colouring_of_rows, safe_colouring, typical_variance

FEW_ROWS_PER_COLUMN = 1 / 2
"""Up to this many, the rows are smaller than their covariance and quicker to work with, and are kept in its place."""


@dataclass(frozen=True)
class Design:
    """A concept as a matrix Z with `width` columns, which is never built whole.

    `entries` is Z itself when continuous. For classes it holds the column of each 1, with shape (rows, concepts).
    """

    entries: torch.Tensor
    width: int

    @property
    def continuous(self) -> bool:
        return self.entries.is_floating_point()

    def transposed_times(self, rows: slice, block: torch.Tensor) -> torch.Tensor:
        entries = self.entries[rows].to(block.device)
        if self.continuous:
            return entries.T @ block
        return reduce(torch.add, (sums_by_class(block, column, self.width) for column in entries.T))

    def dense(self, rows: slice) -> torch.Tensor:
        entries = self.entries[rows]
        if self.continuous:
            return entries
        return torch.zeros(len(entries), self.width, dtype=torch.float64).scatter_(1, entries, 1.0)


class Moments:
    """Sums over rows, from which the closed-form erasers are built. Classes may keep appearing as rows are added."""

    _shared: "SharedRows | None" = None
    _few_rows: tuple[torch.Tensor, ...] = ()

    def __init__(self) -> None:
        self.count = 0
        self._sums: dict[tuple[str, str], torch.Tensor] = {}
        self._continuous: dict[str, bool] = {}
        self._rounding = 0.0

    def update(self, X: Matrix, designs: dict[str, Design], covariance: bool = True, given: str | None = None) -> None:
        """Add rows. With `given`, also keep what is needed to condition the other concepts on that one."""
        if not self.count:
            # Sums about a rough centre do not cancel catastrophically.
            self._origin = read(X, slice(1024), torch.float64).mean(dim=0)
        self._rounding = max(self._rounding, rounding(X))
        self._shared = None
        is_few = ("x", "x") not in self._sums and self.count + len(X) <= FEW_ROWS_PER_COLUMN * X.shape[1]
        products = self._products_of_few_rows().to(float64_device(X)) if covariance and not is_few else None
        for rows, block in self._blocks(X):
            self._add("x", "1", block.sum(dim=0)[:, None])
            if products is None:
                self._add("x", "squares", block.square().sum(dim=0)[:, None])
            else:
                add_upper_gram(products, block)
            self._add_concepts(rows, block, designs, given)
        if products is not None:
            self._add("x", "x", mirrored(products))
            self._few_rows = ()
        elif covariance:
            self._few_rows += (read(X, slice(None), working_dtype(X)).clone(),)
        self.count += len(X)

    def _blocks(self, X: Matrix) -> Iterator[tuple[slice, torch.Tensor]]:
        """Rows about the origin, on their own device if that has float64."""
        origin = self._origin.to(float64_device(X))
        return ((rows, read(X, rows, torch.float64, origin.device) - origin) for rows in spans(len(X), 1024))

    def _products_of_few_rows(self) -> torch.Tensor:
        """Their upper triangle, which is zero if none are kept."""
        products = self._origin.new_zeros(len(self._origin), len(self._origin))
        for batch in self._few_rows:
            add_upper_gram(products, batch.double() - self._origin)
        return products

    def _centred_few_rows(self) -> torch.Tensor:
        centred = self._origin.new_empty(self.count, len(self._origin))
        for batch, place in zip(self._few_rows, centred.split(list(map(len, self._few_rows))), strict=True):
            place.copy_(batch)
        return centred.sub_(self.mean)

    def with_concepts(self, shared: "SharedRows", designs: dict[str, Design], given: str | None) -> "Moments":
        """A copy of these moments, which are those of the shared rows, that has the concepts' as well."""
        twin = copy.copy(self)
        twin._sums, twin._continuous, twin._shared = dict(self._sums), {}, shared
        for rows, block in self._blocks(shared.X):
            twin._add_concepts(rows, block, designs, given)
        return twin

    def _add_concepts(self, rows: slice, block: torch.Tensor, designs: dict[str, Design], given: str | None) -> None:
        ones = torch.ones(len(block), 1, dtype=torch.float64)
        for name, design in designs.items():
            self._continuous[name] = design.continuous
            self._add(name, "x", design.transposed_times(rows, block))
            self._add(name, "1", design.transposed_times(rows, ones))
            if design.continuous:
                self._add(name, "squares", design.dense(rows).square().sum(dim=0)[:, None])
            if given:
                self._add(name, given, design.transposed_times(rows, designs[given].dense(rows)))

    def _add(self, first: str, second: str, term: torch.Tensor) -> None:
        term = term.cpu()
        if (earlier := self._sums.get((first, second))) is not None:
            term[: earlier.shape[0], : earlier.shape[1]] += earlier
        self._sums[first, second] = term

    def _centred(self, first: str, second: str) -> torch.Tensor:
        return self._sums[first, second] - self._sums[first, "1"] @ self._sums[second, "1"].T / self.count

    def _spread(self, name: str) -> torch.Tensor:
        """Each column's sum of squares about its mean."""
        squares = self._sums[name, name].diagonal() if (name, name) in self._sums else self._sums[name, "squares"][:, 0]
        return (squares - self._sums[name, "1"][:, 0].square() / self.count).clamp(min=0)

    @property
    def concepts(self) -> list[str]:
        return list(self._continuous)

    @property
    def mean(self) -> torch.Tensor:
        return self._origin + self._sums["x", "1"][:, 0] / self.count

    @property
    def covariance(self) -> torch.Tensor:
        if self._few_rows:
            return row_products(self._centred_few_rows().T) / self.count
        return self._centred("x", "x") / self.count

    @property
    def variance(self) -> float:
        """The mean squared distance of a row from the mean."""
        return self._spread("x").sum().item() / self.count

    @property
    def _magnitude(self) -> torch.Tensor:
        """Each column's root mean square, to which its rounding error is proportional."""
        size = (self._spread("x") / self.count + self.mean.square()).sqrt()
        return size.where(size > 0, 1.0)

    def directions(self, name: str, given: str | None = None) -> torch.Tensor:
        """An orthonormal basis of the span of Cov(X, Z), or of Cov(X, Z - E[Z | given])."""
        cross = self._centred(name, "x")
        if given:
            inner = self._centred(given, given)
            scale = inner.diagonal().clamp(min=torch.finfo(inner.dtype).tiny).sqrt()
            inverse = torch.linalg.pinv(inner / scale / scale[:, None], rtol=1e-10, hermitian=True)
            cross = cross - self._centred(name, given) / scale @ inverse @ (self._centred(given, "x") / scale[:, None])
        # As offsets of class means in units of each column's size, so that no rare class or small column is lost.
        weights = (self.count * self._spread(name)).sqrt()[:, None] if self._continuous[name] else self._sums[name, "1"]
        offsets = (cross / weights.where(weights > 0, 1.0) / self._magnitude).T
        basis, sizes, _ = torch.linalg.svd(offsets, full_matrices=False)
        residue = 2 * self._rounding * len(offsets) ** 0.5
        kept = (sizes > min(residue, RANK_TOLERANCE * sizes[0].item())) & (sizes[0] > residue)
        return orthonormalise(basis[:, kept] * self._magnitude[:, None])

    def colouring(self) -> Colouring:
        """A map whose inverse whitens the vectors."""
        if self._shared:
            return self._shared.colouring
        if self._few_rows:
            return colouring_of_rows(self._centred_few_rows())
        return safe_colouring(self.covariance, self.count)

    def span(self) -> torch.Tensor:
        """An orthonormal basis of the directions in which the vectors vary by more than rounding."""
        # Measured in its own units, a dead column would pass for a live one.
        size = self._magnitude.clamp(min=typical_variance(self._spread("x") / self.count) ** 0.5)
        rows = self._centred_few_rows().div_(size) if self._few_rows else None
        # The rows' products with each other have the covariance's eigenvalues.
        products = self.covariance / size / size[:, None] if rows is None else row_products(rows) / self.count
        values, vectors = torch.linalg.eigh(products)
        floor = max((4 * self._rounding) ** 2, 1e-13 * values[-1].item())
        varying = vectors[:, values > floor]
        return orthonormalise((varying if rows is None else rows.T @ varying) * size[:, None])


class SharedRows:
    """Rows that several erasers are fitted on. What depends on no labels is computed once."""

    def __init__(self, X: Matrix) -> None:
        self.X = X

    @cached_property
    def moments(self) -> Moments:
        moments = Moments()
        moments.update(self.X, {})
        return moments

    @cached_property
    def colouring(self) -> Colouring:
        return self.moments.colouring()
