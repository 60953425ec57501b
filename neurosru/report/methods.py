"""The methods text: the run's own sentences, with a citation where each method is first named."""

import re
from dataclasses import dataclass

from neurosru.report.wording import ALPHA
from neurosru.results.folder import Results


@dataclass(frozen=True)
class Reference:
    """A work, and the ``cue`` (a regular expression) by which a sentence calls for it."""

    cue: str
    kind: str
    authors: tuple[str, ...]
    year: int
    title: str
    fields: dict[str, str]

    @property
    def surnames(self) -> list[str]:
        return [author.partition(",")[0] for author in self.authors]

    @property
    def citation(self) -> str:
        names = self.surnames
        return f"{names[0] + ' et al.' if len(names) > 2 else ' and '.join(names)}, {self.year}"

    @property
    def text(self) -> str:
        place = ", ".join(
            value.replace("--", "\N{EN DASH}") for key, value in self.fields.items() if key != "doi"
        )
        doi = f" doi:{self.fields['doi']}" if "doi" in self.fields else ""
        return f"{', '.join(self.authors)} ({self.year}). {self.title}. {place}.{doi}"

    @property
    def bibtex(self) -> str:
        fields = {"author": " and ".join(self.authors), "title": f"{{{self.title}}}", "year": self.year}
        lines = "".join(f"  {key} = {{{value}}},\n" for key, value in (fields | self.fields).items())
        return f"@{self.kind}{{{self.surnames[0].lower()}{self.year},\n{lines}}}"


REFERENCES = (
    Reference(
        "SPD-SRU",
        "inproceedings",
        ("Chakraborty, R.", "Yang, C.-H.", "Zhen, X.", "Banerjee, M.", "Archer, D.", "Vaillancourt, D.")
        + ("Singh, V.", "Vemuri, B. C."),
        2018,
        "A statistical recurrent model on the manifold of symmetric positive definite matrices",
        {"booktitle": "Advances in Neural Information Processing Systems", "volume": "31"},
    ),
    Reference(
        "Stein",
        "article",
        ("Sra, S.",),
        2016,
        "Positive definite matrices and the S-divergence",
        {
            "journal": "Proceedings of the American Mathematical Society",
            "volume": "144",
            "pages": "2787--2797",
        },
    ),
    Reference(
        "Cramér",
        "article",
        ("Baringhaus, L.", "Franz, C."),
        2004,
        "On a new multivariate two-sample test",
        {"journal": "Journal of Multivariate Analysis", "volume": "88", "pages": "190--206"}
        | {"doi": "10.1016/S0047-259X(03)00079-4"},
    ),
    Reference(
        "residuali[sz]ed|within (blocks|pairs)",
        "article",
        ("Winkler, A. M.", "Ridgway, G. R.", "Webster, M. A.", "Smith, S. M.", "Nichols, T. E."),
        2014,
        "Permutation inference for the general linear model",
        {
            "journal": "NeuroImage",
            "volume": "92",
            "pages": "381--397",
            "doi": "10.1016/j.neuroimage.2014.01.060",
        },
    ),
    Reference(
        r"\+ ?1\)|\(1 ?\+",
        "article",
        ("Phipson, B.", "Smyth, G. K."),
        2010,
        "Permutation p-values should never be zero: calculating exact p-values when permutations are "
        "randomly drawn",
        {"journal": "Statistical Applications in Genetics and Molecular Biology", "volume": "9"}
        | {"pages": "Article 39", "doi": "10.2202/1544-6115.1585"},
    ),
    Reference(
        "min(imum)?[- ]p|max(imum)?[- ]t",
        "book",
        ("Westfall, P. H.", "Young, S. S."),
        1993,
        "Resampling-based multiple testing: examples and methods for p-value adjustment",
        {"publisher": "Wiley", "address": "New York"},
    ),
    Reference(
        r"\(DIPY\)",
        "article",
        ("Garyfallidis, E.", "Brett, M.", "Amirbekian, B.", "Rokem, A.", "van der Walt, S.", "Descoteaux, M.")
        + ("Nimmo-Smith, I.",),
        2014,
        "Dipy, a library for the analysis of diffusion MRI data",
        {"journal": "Frontiers in Neuroinformatics", "volume": "8", "pages": "8"}
        | {"doi": "10.3389/fninf.2014.00008"},
    ),
)


def methods_text(results: Results) -> tuple[list[str], list[Reference]]:
    """The sentences, and the works that they cite in alphabetical order."""
    sentences: list[str] = []
    cited: list[Reference] = []
    for sentence in results.run["methods"]:
        new = [work for work in REFERENCES if work not in cited and re.search(work.cue, sentence)]
        cited += new
        if citations := "; ".join(work.citation for work in new if work.surnames[0] not in sentence):
            sentence = f"{sentence.removesuffix('.')} ({citations})."
        sentences.append(sentence)
    version = results.run["versions"].get("neurosru", "")
    sentences.append(
        f"A corrected p of at most {ALPHA} counted as significant. The analysis used neurosru {version}."
    )
    return sentences, sorted(cited, key=lambda work: work.authors)
