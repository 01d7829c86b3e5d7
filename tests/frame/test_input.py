"""Tables and formulas as people really write them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import jaxsurv as js
from tests.support import WEIBULL, table

COLON = table("colon").assign(adhere=lambda d: d.adhere == 1, dose=lambda d: d.age / 8)
FORMULA = "Surv(time, status) ~ sex + dose + adhere + C(node4)"
TEXT = COLON.astype({"sex": str})[["time", "status", "sex", "dose", "adhere", "node4"]]


def fit(formula=FORMULA, data=TEXT, **options):
    return js.fit(formula, data, WEIBULL, **options)


SAME = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow dtypes": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda d: d.astype(object),
    "all text": lambda d: d.astype(str),
    "categories": lambda d: d.astype(
        {"sex": "category", "node4": "category", "status": "category"}
    ),
    "unused level": lambda d: d.assign(sex=pd.Categorical(d.sex, ["Other", "Female", "Male"])),
    "duplicate index": lambda d: d.set_axis([0] * len(d)),
    "shuffled": lambda d: d.sample(frac=1, random_state=0).iloc[:, ::-1],
    "stray spaces": lambda d: d.assign(sex=d.sex + np.resize(["", " "], len(d))).rename(
        columns=" {}".format
    ),
    "floats": lambda d: d.astype({"node4": float, "status": float}),
    "polars": pl.from_pandas,
    "lazy polars": lambda d: pl.from_pandas(d.astype({"sex": "category"})).lazy(),
    "arrow": pa.Table.from_pandas,
    "dict of lists": lambda d: d.to_dict("list"),
    "dict of misaligned series": lambda d: {
        n: c.set_axis(c.index + i) for i, (n, c) in enumerate(d.items())
    },
    "dict of polars series": lambda d: pl.from_pandas(d).to_dict(),
}


@pytest.mark.parametrize("convert", SAME.values(), ids=SAME)
def test_every_form_of_a_table_gives_the_same_fit_and_predictions(convert):
    got, wanted = fit(data=convert(TEXT)), fit()
    pd.testing.assert_series_equal(got.coef, wanted.coef, rtol=1e-9)
    assert_allclose(np.sort(wanted.predict(convert(TEXT)).lp), np.sort(wanted.predict().lp))


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d,
        lambda d: d.convert_dtypes(),
        pl.from_pandas,
        lambda d: pl.from_pandas(d, nan_to_null=False),
        pa.Table.from_pandas,
    ],
)
def test_incomplete_rows_are_dropped_with_one_warning(convert):
    data = TEXT.astype({"time": float, "adhere": "boolean"})
    data.loc[[0, 1], "dose"], data.loc[1, "time"], data.loc[2, "sex"] = np.nan, np.nan, None
    data.loc[3, "sex"], data.loc[4, "adhere"] = " ", None
    with pytest.warns(js.JaxsurvWarning) as caught:
        got = fit(data=convert(data))
    assert [str(w.message) for w in caught] == [
        "Dropped 5 of 888 rows for missing values (`time`: 1, `sex`: 2, `dose`: 2, `adhere`: 1)."
    ]
    pd.testing.assert_series_equal(got.coef, fit(data=TEXT.iloc[5:]).coef)


def test_ordered_categories_keep_their_order_in_every_library():
    formula, levels = "Surv(time, status) ~ mo(extent)", list(COLON.extent.cat.categories)
    enum = pl.from_pandas(COLON).with_columns(
        pl.col("extent").cast(pl.String).cast(pl.Enum(levels))
    )
    arrow = pa.Table.from_pandas(COLON)
    for data in (
        enum,
        arrow,
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        dict(COLON.items()),
        enum.to_dict(),
    ):
        pd.testing.assert_series_equal(fit(formula, data).coef, fit(formula, COLON).coef)


def test_unusual_names_work():
    names = {
        "time": "follow up (d)",
        "dose": "ph.ecog",
        "sex": "lambda",
        "adhere": "größe",
        "node4": "log",
    }
    got = fit(
        "Surv(`follow up (d)`, status) ~ lambda + log(exp(ph.ecog)) + größe + C(log)",
        TEXT.rename(columns=names),
    )
    assert_allclose(got.coef, fit().coef)
    assert list(got.coef.index[1:3]) == ["lambda[Male]", "log(exp(ph.ecog))"]


def test_an_event_spelt_two_ways_is_not_taken_for_censoring():
    data = TEXT.assign(status=np.resize(["dead", "alive", "Dead"], 888))
    with pytest.raises(ValueError, match="'Dead', which differs from 'dead' only in case"):
        fit("Surv(time, status == 'dead') ~ sex", data)


def test_accents_are_one_level_however_they_are_encoded():
    spellings = np.resize(["M\u00e2le", "Ma\u0302le"], 888)
    data = TEXT.assign(sex=np.where(TEXT.sex == "Male", spellings, "Female"))
    assert_allclose(fit(data=data).coef, fit().coef)


def test_long_identifiers_stay_distinct():
    data = TEXT.assign(id=pd.array(2**60 + np.arange(888), "Int64"))
    assert_allclose(fit(f"{FORMULA} + cluster(id)", data).covariance, fit(robust=True).covariance)


def test_a_dot_is_every_column_that_has_no_other_role():
    data = TEXT.assign(id=np.arange(888), w=1, notes=np.nan)
    got = fit("Surv(time, status) ~ . - notes + C(node4) + cluster(id)", data, weights="w")
    pd.testing.assert_series_equal(got.coef, fit().coef)


def test_the_reference_level_can_be_chosen():
    coef = fit("Surv(time, status) ~ C(sex, reference='Male')").coef
    assert_allclose(coef.iloc[1], -fit("Surv(time, status) ~ sex").coef["sex[Male]"])


def test_cell_means_do_not_depend_on_how_they_are_written():
    fits = [
        fit(f"Surv(time, status) ~ {terms}", COLON)
        for terms in ("rx * sex", "rx:sex", "0 + rx:sex", "rx / sex")
    ]
    assert_allclose([each.log_likelihood for each in fits], fits[0].log_likelihood, rtol=1e-12)


def spoil(name, value, row=2):
    data = TEXT.astype({name: object})
    data.loc[row, name] = value
    return data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (spoil("dose", "n/a"), r"`dose` must hold numbers.* row 3 .*'n/a'"),
        (spoil("time", "12 days"), r"`time` must hold numbers.* row 3 "),
        (
            TEXT.assign(dose=TEXT.dose.astype(str).str.replace(".", ",")),
            "`dose` must hold.*decimal=','",
        ),
        (TEXT.assign(dose=COLON.age.astype(str)), r"whole numbers as text.*I\(dose\).*C\(dose\)"),
        (spoil("sex", "male"), "differ only in case.*'Male', 'male'"),
        (spoil("sex", "Male."), r"or punctuation: 'Male', 'Male\.'"),
        (spoil("sex", "\uff2dale"), "`sex` has levels that differ only"),
        (pd.DataFrame({"time;status;sex;dose": ["1;1;Male;2"]}), "right separator"),
        (spoil("dose", np.inf), r"`dose` is infinite or undefined in row 3 "),
        (spoil("time", -1), r"`time` is negative.* row 3 "),
        (spoil("status", "?"), r"`status` must hold numbers.* row 3 "),
        (TEXT.assign(time=pd.to_timedelta(TEXT.time, "D")), "`time` holds durations"),
        (TEXT.assign(time=pd.to_datetime(TEXT.time)), "`time` holds dates"),
        (TEXT.assign(sex=[f"p{i}" for i in range(888)]), "888 levels.*identifier"),
        (TEXT.assign(sex="Male"), "`sex` is 'Male' in every row"),
        (TEXT.assign(dose=np.nan), r"Every row has a missing value \(`dose`: 888\)"),
        (TEXT.rename(columns={"dose": "Dose"}), "no column `dose`. Did you mean `Dose`"),
        (pd.concat([TEXT, TEXT.dose], axis=1), "several columns named `dose`"),
        (TEXT.iloc[:0], "no rows"),
        ({"time": [1, 2], "status": [1]}, "differ in length"),
        ("colon.csv", "must be a pandas"),
    ],
)
def test_bad_tables_are_explained(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(data=data)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("I(__import__('os').getcwd())", "not allowed|cannot be read"),
        ("eval('1')", "uses no column"),
        ("I(open(age))", "not allowed"),
        ("I(age - age.mean())", "not allowed"),
        ("I([x for x in age])", "cannot be read"),
        ("I(age[0])", "not allowed"),
        ("frailty(rx)", "not allowed"),
        ("log(nodes)", r"`log\(nodes\)` is infinite or undefined in rows"),
        ("mo(rx)", "ordered categories"),
        ("mo(extent):age", "interaction"),
        ("ns(adhere, df=4)", "Lower `df`"),
        ("ns(age, degree=4)", "takes x, df"),
        ("C(rx, reference='None')", "the levels are"),
        ("age > 60", r"Wrap a comparison in I\(\)"),
        ("age^2", r"I\(age\^2\)"),
        ("age / 10", "inside I"),
        ("age + (1 | id)", "cannot stand"),
        ("age +", "cannot be read"),
        ("age nodes", "cannot be read"),
        ("log(age", "unbalanced"),
        ("", "no terms"),
        (".^9", "expands to over"),
        ("C(age):C(nodes):C(dose)", "limits are"),
        ("(" * 500 + "age" + ")" * 500, "deep"),
        ("I(" + "+".join(["age"] * 5000) + ")", "chains over|cannot be read"),
    ],
    ids=lambda value: value[:25],
)
def test_bad_formulas_are_refused(terms, message):
    with pytest.raises(ValueError, match=message):
        fit(f"Surv(time, status) ~ {terms}", COLON)


def test_random_formulas_parse_or_raise_a_value_error():
    from jaxsurv.frame.problem import prepare

    words = [
        *"+-*/^:(),.=[]~!&10",
        "age",
        "rx",
        "extent",
        "I(",
        "log(",
        "mo(",
        "ns(",
        "C(",
        "offset(",
        "cluster(",
        ")",
        ")",
        "+",
        "==",
        "'Obs'",
        "df=",
        "levels=",
        "2",
        "%in%",
        "TRUE",
    ]
    rng, parsed = np.random.default_rng(0), 0
    for _ in range(4000):
        terms = " ".join(rng.choice(words, rng.integers(1, 8)))
        try:
            parsed += bool(
                prepare(f"Surv(time, status) ~ {terms}", COLON, WEIBULL, None, None, None)
            )
        except ValueError as error:
            assert len(str(error)) > 25, terms
    assert parsed > 50
