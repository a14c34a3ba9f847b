"""The built-in data sets: each one's files, reader, label and groups."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    """How to read a data set. The fields from `label` to `allow` mean what they do in params.yaml."""

    reader: str  # `module:name` of a function from the files' paths to a table
    files: tuple[str, ...]  # keys of `publishers.FILES`
    credit: str
    label: str
    sensitive: tuple[str, ...]
    favorable: str | None = None
    drop: tuple[str, ...] = ()
    id: str | None = None
    image: str | None = None
    allow: tuple[str, ...] = ()
    finder: str | None = None  # `module:name` of a function that gives the paths, where nothing can be downloaded
    test_rows: int = 0  # the publisher's own test set is this many last rows


def _reader(name: str) -> str:
    return f"evenodds.datasets.readers:{name}"


def _uci(authors: str) -> str:
    return f"{authors}, UCI Machine Learning Repository, CC BY 4.0"


_ADULT = Recipe(
    _reader("adult"),
    ("adult.data", "adult.test"),
    _uci("Becker and Kohavi (1996), doi:10.24432/C5XW20"),
    label="income",
    favorable=">50K",
    sensitive=("sex", "race==White"),
    drop=("fnlwgt", "education"),
)
_COMPAS = Recipe(
    _reader("compas"),
    ("compas-scores-two-years.csv",),
    "Angwin, Larson, Mattu and Kirchner (2016), ProPublica, no licence stated",
    label="two_year_recid",
    favorable="0",
    sensitive=("sex", "race==Caucasian"),
    id="id",
    allow=("c_charge_desc",),
)
_STUDENT = Recipe(
    _reader("semicolons"),
    ("student-por.csv",),
    _uci("Cortez and Silva (2008), doi:10.24432/C5TG7T"),
    label="G3>=10",
    sensitive=("sex",),
    allow=("G1", "G2"),
)

RECIPES = {
    "adult-full": _ADULT,
    "adult": replace(_ADULT, files=("adult.data",)),
    "compas": _COMPAS,
    "heart": Recipe(
        _reader("heart"),
        ("processed.cleveland.data",),
        _uci("Janosi, Steinbrunn, Pfisterer and Detrano (1989), doi:10.24432/C52P4X"),
        label="disease==0",
        sensitive=("age>60",),
    ),
    "bank": Recipe(
        _reader("semicolons"),
        ("bank-full.csv",),
        _uci("Moro, Cortez and Rita (2014)"),
        label="y",
        favorable="yes",
        sensitive=("age>25",),
    ),
    "german": Recipe(
        _reader("german"),
        ("german.data",),
        _uci("Hofmann (1994), doi:10.24432/C5NC77"),
        label="credit",
        favorable="good",
        sensitive=("sex", "age>25"),
    ),
    "default": Recipe(
        _reader("default"),
        ("default of credit card clients.xls",),
        _uci("Yeh (2009), doi:10.24432/C55S3H"),
        label="default",
        favorable="no",
        sensitive=("sex", "age>25"),
        id="id",
    ),
    "student-por": _STUDENT,
    "student-mat": replace(_STUDENT, files=("student-mat.csv",)),
    "scut": Recipe(
        "evenodds.datasets.scut:read_scut",
        (),
        "Liang, Lin, Jin, Xie and Li (2018), arXiv:1801.06345, non-commercial research only",
        label="rating>3",
        sensitive=("sex", "race"),
        image="image",
        finder="evenodds.datasets.scut:find_scut",
    ),
    # The mistreatment paper's sets. Their positive label is the paper's, whether or not it is welcome.
    "adult-mt": replace(_ADULT, sensitive=("sex",), test_rows=16_281),
    "compas-mt": replace(_COMPAS, reader=_reader("compas_screened"), favorable="1", sensitive=("race==Caucasian",)),
    "drug": Recipe(
        _reader("drug"),
        ("drug_consumption.data",),
        _uci("Fehrman, Egan and Mirkes (2015), doi:10.24432/C5TC7S"),
        label="cocaine",
        favorable="used",
        sensitive=("ethnicity==White",),
        id="id",
    ),
    "arrhythmia": Recipe(
        _reader("arrhythmia"),
        ("arrhythmia.data",),
        _uci("Guvenir, Acar, Muderrisoglu and Quinlan (1998), doi:10.24432/C5BS32"),
        label="diagnosis==1",
        sensitive=("sex",),
        drop=("j_angle",),
    ),
}
