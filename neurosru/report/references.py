"""The works that the methods text cites, chosen by what ran and never by the words of a sentence."""

from dataclasses import dataclass

from neurosru.results.data import ResultData


@dataclass(frozen=True)
class Reference:
    """A work. ``kind`` and ``fields`` are BibTeX's, and ``authors`` are separated by semicolons."""

    kind: str
    authors: str
    year: int
    title: str
    fields: dict[str, str]

    @property
    def surnames(self) -> list[str]:
        return [author.partition(",")[0] for author in self.authors.split("; ")]

    @property
    def text(self) -> str:
        place = ", ".join(
            value.replace("--", "\N{EN DASH}") for key, value in self.fields.items() if key != "doi"
        )
        doi = f" doi:{self.fields['doi']}" if "doi" in self.fields else ""
        return f"{self.authors.replace(';', ',')} ({self.year}). {self.title}. {place}.{doi}"

    @property
    def bibtex(self) -> str:
        fields = {
            "author": self.authors.replace(";", " and"),
            "title": f"{{{self.title}}}",
            "year": self.year,
        }
        lines = "".join(f"  {key} = {{{value}}},\n" for key, value in (fields | self.fields).items())
        return f"@{self.kind}{{{self.surnames[0].lower()}{self.year},\n{lines}}}"


SPDSRU = Reference(
    "inproceedings",
    "Chakraborty, R.; Yang, C.-H.; Zhen, X.; Banerjee, M.; Archer, D.; Vaillancourt, D.; Singh, V.; "
    "Vemuri, B. C.",
    2018,
    "A statistical recurrent model on the manifold of symmetric positive definite matrices",
    {"booktitle": "Advances in Neural Information Processing Systems", "volume": "31"},
)
STEIN = Reference(
    "article",
    "Sra, S.",
    2016,
    "Positive definite matrices and the S-divergence",
    {"journal": "Proceedings of the American Mathematical Society", "volume": "144", "pages": "2787--2797"},
)
CRAMER = Reference(
    "article",
    "Baringhaus, L.; Franz, C.",
    2004,
    "On a new multivariate two-sample test",
    {
        "journal": "Journal of Multivariate Analysis",
        "volume": "88",
        "pages": "190--206",
        "doi": "10.1016/S0047-259X(03)00079-4",
    },
)
PERMUTATION = Reference(
    "article",
    "Winkler, A. M.; Ridgway, G. R.; Webster, M. A.; Smith, S. M.; Nichols, T. E.",
    2014,
    "Permutation inference for the general linear model",
    {"journal": "NeuroImage", "volume": "92", "pages": "381--397", "doi": "10.1016/j.neuroimage.2014.01.060"},
)
SANDWICH = Reference(
    "article",
    "Guillaume, B.; Hua, X.; Thompson, P. M.; Waldorp, L.; Nichols, T. E.",
    2014,
    "Fast and accurate modelling of longitudinal and repeated measures neuroimaging data",
    {"journal": "NeuroImage", "volume": "94", "pages": "287--302", "doi": "10.1016/j.neuroimage.2014.03.029"},
)
RANDOM_RELABELLINGS = Reference(
    "article",
    "Phipson, B.; Smyth, G. K.",
    2010,
    "Permutation p-values should never be zero: calculating exact p-values when permutations are randomly "
    "drawn",
    {
        "journal": "Statistical Applications in Genetics and Molecular Biology",
        "volume": "9",
        "pages": "Article 39",
        "doi": "10.2202/1544-6115.1585",
    },
)
CORRECTION = Reference(
    "book",
    "Westfall, P. H.; Young, S. S.",
    1993,
    "Resampling-based multiple testing: examples and methods for p-value adjustment",
    {"publisher": "Wiley", "address": "New York"},
)
DIPY = Reference(
    "article",
    "Garyfallidis, E.; Brett, M.; Amirbekian, B.; Rokem, A.; van der Walt, S.; Descoteaux, M.; "
    "Nimmo-Smith, I.",
    2014,
    "Dipy, a library for the analysis of diffusion MRI data",
    {
        "journal": "Frontiers in Neuroinformatics",
        "volume": "8",
        "pages": "8",
        "doi": "10.3389/fninf.2014.00008",
    },
)


def references(data: ResultData) -> list[Reference]:
    """In alphabetical order."""
    modelled, baseline = not data.training.empty, (data.results["test"] == "cramer").any()
    used = [
        (SPDSRU, modelled),
        (STEIN, modelled or baseline),
        (CRAMER, baseline),
        (PERMUTATION, data.record.exchangeable),
        (SANDWICH, not data.record.exchangeable),
        (RANDOM_RELABELLINGS, not data.results["exact"].all()),
        (CORRECTION, True),
        (DIPY, "dipy" in data.record.versions),
    ]
    return sorted((work for work, needed in used if needed), key=lambda work: work.authors)
