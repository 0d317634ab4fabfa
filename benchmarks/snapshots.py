"""Show what behaves otherwise than at a git revision: `python -m benchmarks.snapshots REV`.

Both sides run the same jobs on the public forecasts, through the documented interface alone.
The revision's results are kept in build/snapshots, so that later runs cost one side only.
"""

import argparse
import difflib
import hashlib
import html
import inspect
import io
import json
import math
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from functools import cache, partial
from importlib import import_module
from itertools import zip_longest
from pathlib import Path
from string import Template

import numpy as np
import polars as pl

import calibrant as cal

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("CALIBRANT_DATA", ROOT.parent / "shared" / "data")).resolve()
LINES_A_JOB = 4

WORDS = {
    "nba": "nba_games.csv --prob prob1 --outcome prob1_outcome",
    "nfl": "nfl_elo.csv --prob elo_prob1 --outcome result1 --where 'result1 != 0.5'",
    "jail": "recidivism.csv --prob gbmpredprobs --outcome two_year_recid",
    "ties": "recidivism.csv --prob mturkpredprobs --outcome two_year_recid",
    "rank": "recidivism.csv --score compas_decile_score --outcome two_year_recid",
    "playoffs": "nfl_playoffs.csv --prob make_playoffs --outcome make_playoffs_outcome",
    "cup": "world_cup.csv --prob prob1,probtie,prob2"
    " --outcome prob1_outcome,probtie_outcome,prob2_outcome",
    "imagenet": "imagenet_resnet34.csv --prob confidence --outcome 'true_label = pred_label'",
    "news": "--logit logits/agnews_gpt2/logits.npy --outcome logits/agnews_gpt2/labels.npy",
    "sst": "--logit logits/sst2_gpt2/logits.npy --outcome logits/sst2_gpt2/labels.npy",
    "jobs": "--prob predicted_probability --outcome employed",
    "late": "scored.parquet --prob prob1 --outcome won --labels labels.parquet --id id --time date",
    "id": "--id test.units",
    "matrix": "--cost 0,1,4;1,0,1;9,3,0",
    "page": "-o page.html --json out.json",
    "save": "-o policy.json --json out.json",
    "all": "-o policy.json --json out.json --report page.html",
}

# A job a line, in a folder of its own. Indented lines go on in the same folder.
COMMANDS = """
demo $page
audit $nba $page --check
audit $nba --by season --time date --cost fp=1,fn=3 $page
audit $nfl --time date --every decade --by playoff --check --json -
audit $jail --by race,sex,age --weight 'age / 30' --tolerance 0.05 $page
audit $jail --split 'age % 2' --evaluate 1 --bins 10 --binning mass $page
audit $ties --count '1 + priors_count' --capacity 10% $id --json out.json
audit $playoffs --cluster season,team $page
audit $imagenet --min-accuracy 95% $page
audit $rank $page
audit $cup --by league $matrix $page
audit $news $page
audit $sst --json out.json
audit --prob imdb/probs.npy --outcome imdb/labels.npy --json out.json
audit employment/reference.pq $jobs --by SEX,RAC1P --json out.json
audit gusto_centres.csv --prob risk --outcome died --cluster centre --by sex --json out.json
audit senate.csv --prob forecast_prob --outcome result --positive Win --json out.json
audit solar_flares_c1.csv --prob ASSA --outcome rlz.C1 --time VALID_DATE --json out.json
audit niamey_rain.csv --prob ENS --check $page
audit $nba --stream --by season --time date --cost fp=1,fn=3 $page
audit $playoffs --stream --cluster season,team --weight 'season - 2000' --json out.json
audit $cup --stream --json out.json
audit $jail --stream --split 'age % 2' --evaluate 1
compare niamey_rain.csv --prob Logistic,EMOS,ENS,EPC --outcome obs $page
compare $jail --prob logitpredprobs --cluster charge_id --weight age --json out.json
compare $jail --prob logitpredprobs --stream --json out.json
compare $rank --score priors_count $page
fit $nba --where 'season < 2020' $all
    audit $nba --where 'season >= 2020' --policy policy.json $page
    audit $nba --policy policy.json
    monitor $nba --time season --policy policy.json --json out.json
fit $jail --cost fp=1,fn=3 $all
    apply policy.json recidivism.csv -o scored.csv
    apply policy.json recidivism.csv -o scored.jsonl --name new
    apply policy.json recidivism.csv -o scored.npy
    export policy.json --to sql
    export policy.json --to sql --dialect postgres --decision
    export policy.json --to sql --dialect sqlite --table people --keep age
    export policy.json --to sql --dialect spark
    export policy.json --to sql --dialect bigquery
    export policy.json --to sql --dialect snowflake
    export policy.json --to onnx -o model.onnx
fit gusto_centres.csv --prob risk --outcome died --by sex --cluster centre $save
fit $imagenet --where 'true_label < 100' --by 'true_label % 3' --min-accuracy 90% $save
fit $jail --by race,sex --weight 'age / 30' $all
    apply policy.json recidivism.csv -o out.parquet
    export policy.json --to sql --dialect postgres
    export policy.json --to onnx -o model.onnx
fit $nfl --time date $all
fit early.csv --prob prob1 --outcome prob1_outcome --test recent.csv $all
fit $ties --method isotonic --capacity 10% $id $save
    apply policy.json recidivism.csv -o scored.tsv
    export policy.json --to sql --decision
    export policy.json --to sql --decision --dialect sqlite
    export policy.json --to onnx -o model.onnx
fit $jail --method beta --odds 2.1 --kelly 0.5 $save
fit $jail --method platt --cost fp=20,fn=age $save
    apply policy.json recidivism.csv -o scored.csv
    export policy.json --to sql --table people
fit $rank $save
fit $cup $matrix $all
    apply policy.json world_cup.csv
    export policy.json --to sql --table games
    export policy.json --to onnx -o model.onnx
fit $news $save
fit $nba --stream --by season --capacity 5% $save
decide $nba --cost fp=1,fn=3,tp=-1 $all
decide $nba --cost fp=1,fn=3,review=0.2 $all
    export policy.json --to sql --decision
decide $jail --cost fp=20,fn=age --cluster charge_id $all
decide $cup $matrix --actions home,hedge,away $all
decide $ties --capacity 10% $all
decide $rank --capacity 25% $id $save
decide $imagenet --min-accuracy 95% $all
decide $news --min-accuracy 80% $save
decide $nba --odds '0.95 / prob1 + 0.1' --kelly 0.5 $all
decide $ties --stream --capacity 10% $save
monitor $late --every quarter --mature-after 30d --as-of 2019-06-01 --state state.json --check
    monitor $late --every quarter --by home --label-time came --state state.json $page
    monitor --state state.json --json -
monitor $late --every year --mature-after 2w --missing-means-no --cost fp=1,fn=3 $page
monitor employment/analysis.pq $jobs --labels employment/labels.pq --id id --time year --json -
monitor $nfl --time date --every decade --tolerance 0 --state state.json --check $page
    monitor --state state.json --acknowledge
    monitor $nfl --time date --every year --state state.json
monitor $playoffs --time season --cluster season,team --weight 1.5 --json out.json
monitor $cup --time season --json out.json
audit absent.csv
audit empty.csv
audit ragged.csv
audit recidivism.csv
audit nba_games.csv --prob porb1 --outcome prob1_outcome
audit nba_games.csv --prob 'prob1 * 100' --outcome prob1_outcome
audit nba_games.csv --prob team1 --outcome prob1_outcome
audit nfl_elo.csv --prob elo_prob1 --outcome result1
audit senate.csv --prob forecast_prob --outcome result
audit solar_flares_c1.csv --prob MCEVOL --outcome rlz.C1
audit $nba --where 'season > 3000'
audit $nba --where 'season >'
audit $nba --weight 'prob1 - 0.5'
audit $nba --count prob1
audit $nba --time team1
audit $nba --time date --every fortnight
audit $nba --logit prob2
audit $nba --tolerance 2
audit $nba --cost fp=1
audit $nba --cost fp=1,fn=3 --capacity 2%
audit $nba --colour
audit $nba --policy senate.csv
fit $nba --method magic
fit $nba --where 'prob1_outcome = 1'
decide $nba
decide $nba --capacity 200%
compare $nba
apply absent.json nba_games.csv
monitor $nba
monitor $late --mature-after soon
"""


@cache
def table(name):
    return pl.read_csv(DATA / f"{name}.csv", infer_schema_length=None)


@cache
def rows(name):
    """Outcomes and forecasts."""
    if name == "news":
        folder = DATA / "logits" / "agnews_gpt2"
        return np.load(folder / "labels.npy")[:1_500], np.load(folder / "logits.npy")[:1_500]
    if name == "cup":
        games, columns = table("world_cup"), ["prob1", "probtie", "prob2"]
        happened = games.select(f"{column}_outcome" for column in columns).to_numpy()
        return happened.argmax(axis=1), games.select(columns).to_numpy()
    file, *columns = {
        "nba": ("nba_games", "prob1_outcome", "prob1"),
        "jail": ("recidivism", "two_year_recid", "gbmpredprobs"),
        "senate": ("senate", "winflag", "forecast_prob"),
    }[name]
    return tuple(table(file)[column].to_numpy() for column in columns)


def variants(function):
    """The rows, and the ways to weigh them, that a metric or a calibrator's `fit` is tried on."""
    people = table("recidivism")
    extras = {
        "sample_weight": people["age"].to_numpy() / 30,
        "cluster": people["charge_id"].to_numpy(),
        "count": people["priors_count"].to_numpy() + 1,
    }
    yield from ((name, rows(name), {}) for name in ("jail", "senate", "cup"))
    for name, extra in extras.items():
        if name in inspect.signature(function).parameters:
            yield name, rows("jail"), {name: extra}


def metric(name, **options):
    function = getattr(cal, name)
    return {
        label: attempt(partial(function, *pair, **options, **extra))
        for label, pair, extra in variants(function)
    }


def calibrator(name, **options):
    def fitted(y, p, scale="probability", **extra):
        fix = getattr(cal, f"{name}Calibrator")(scale=scale, **options)
        # The group gives outcomes away, so that it surely gets a correction.
        by = {"by": {"hint": y * (np.arange(len(y)) % 3 == 0)}} if name == "Group" else {}
        return fix.fit(p, y, **by, **extra).transform(p, **by)[::7]

    cases = [*variants(cal.AutoCalibrator.fit), ("logits", rows("news"), {"scale": "logit"})]
    return {label: attempt(partial(fitted, *pair, **extra)) for label, pair, extra in cases}


def on_people(function, forecast="gbmpredprobs", convert=pl.DataFrame.clone, **options):
    return function("two_year_recid", forecast, data=convert(table("recidivism")), **options)


def applied():
    policy = on_people(cal.fit, method="beta", costs=cal.Costs(fp=1, fn=2)).policy
    people = table("recidivism").select("race", "gbmpredprobs").head(100)
    frames = [people, people.to_pandas(), people.to_arrow()]
    lazy = cal.apply(policy, people.lazy(), name="new").collect()
    return lazy, [pl.DataFrame(cal.apply(policy, frame)) for frame in frames]


def shipped():
    y, p = rows("senate")
    rule = cal.decide(y, p, costs=cal.Costs(fp=1, fn=3)).rule
    cal.Policy(cal.SplineCalibrator().fit(p, y), rule, columns="p").save("policy.json")
    policy = cal.load("policy.json")
    policy.to_onnx("model.onnx")
    return policy.transform(p), policy.decide(p), policy.to_sql(), policy.to_sql_decision()


def tallied(**options):
    batches = table("recidivism").iter_slices(500)
    parts = [cal.Tally.of("two_year_recid", "gbmpredprobs", data=x, **options) for x in batches]
    sum(parts).save("tally.json")
    total = cal.Tally.load("tally.json")
    return cal.audit(total), cal.decide(total, capacity=0.1), cal.fit(total)


def pooled():
    """No public file has enough different forecasts to be pooled."""
    batches = (cal.simulate(150_000, confidence=1.2, rng=seed) for seed in range(2))
    return cal.audit(sum(cal.Tally.of(batch.outcome, batch.forecast) for batch in batches))


def watched():
    statuses = []
    for season in range(2016, 2023):
        games = table("nba_games").filter(season=season)
        y = None if season == 2022 else games["prob1_outcome"]
        known = {"labelled": np.arange(len(games)) % 50 > 0} if season == 2018 else {}
        with cal.Monitor.open("state.json", 0.01) as monitor:
            statuses.append(monitor.update(y, games["prob1"], period=season, **known))
    return statuses


def classified():
    from sklearn.linear_model import LogisticRegression

    x, y = table("recidivism").select("age", "priors_count").to_numpy(), rows("jail")[0]
    return cal.CalibratedClassifier(LogisticRegression(), cv=3).fit(x, y).predict_proba(x[:50])


METRICS = {
    **dict.fromkeys(["brier_score", "log_loss", "auc", "smooth_ece", "net_benefit"], ({},)),
    **dict.fromkeys(["calibration_error", "calibration_line", "top_label"], ({},)),
    **dict.fromkeys(["ece", "mce", "debiased_ece"], ({}, {"n_bins": 7, "binning": "mass"})),
    "calibration_test": [{"method": x} for x in ("kuiper", "spiegelhalter", "hosmer_lemeshow")],
    "decompose": [{}, {"rule": "log_loss"}, {"n_bins": 10}],
    "reliability_curve": [{"kind": x} for x in ("binned", "isotonic", "smooth", "cumulative")],
}
CALIBRATORS = {
    **dict.fromkeys(["Auto", "Platt", "Temperature", "Beta", "Spline", "VennAbers"], ({},)),
    **dict.fromkeys(["Histogram", "BBQ", "Vector", "Matrix", "Group"], ({},)),
    "Isotonic": [{}, {"centred": True, "bounded": False}],
    "PriorShift": [{"event_weight": 10}, {"source_rate": 0.3}],
}
Y, P = [0, 1, 1, 0], [0.2, 0.7, 0.9, 0.4]
CALLS = {
    "audit of arrays": lambda: cal.audit(*rows("nba"), odds=2.0),
    "audit of logits": lambda: cal.audit(*rows("news"), scale="logit"),
    "audit of pandas": lambda: on_people(cal.audit, convert=pl.DataFrame.to_pandas, by="race"),
    "audit of a lazy frame": lambda: on_people(cal.audit, convert=pl.DataFrame.lazy, count="age"),
    "audit of one outcome": lambda: cal.audit([1, 1], [0.9, 0.7]),
    "report": lambda: cal.report(cal.audit(*rows("senate")), "page.html"),
    "plot": lambda: cal.plot(cal.audit(*rows("senate")), "isotonic", axis="logit").to_dict(),
    "compare": lambda: on_people(cal.compare, ["gbmpredprobs", "logitpredprobs"]),
    "ranking": lambda: on_people(cal.ranking, ["age", "priors_count"], cluster="charge_id"),
    "fit with a test": lambda: cal.fit(*rows("jail"), test=rows("senate")),
    "decide on classes": lambda: cal.decide(*rows("cup"), costs=cal.ClassCosts(1 - np.eye(3))),
    "VennAbers interval": lambda: cal.VennAbersCalibrator().fit(*rows("jail")[::-1]).interval(P),
    "PriorShift by EM": lambda: cal.PriorShiftCalibrator(source_rate=0.5).fit(rows("nba")[1]).rate_,
    "CalibratedClassifier": classified,
    "apply to frames": applied,
    "Policy": shipped,
    "Tally": tallied,
    "Tally of groups": lambda: tallied(by=["race"], cluster="charge_id", sample_weight="age"),
    "Tally of classes": lambda: cal.audit(cal.Tally.of(*rows("cup")) + cal.Tally.of(*rows("cup"))),
    "Tally, pooled": pooled,
    "Monitor": watched,
    "simulate_classes": lambda: cal.simulate_classes(20, 3, confidence=2).forecast,
    "bad lengths": lambda: cal.audit(Y, P[:3]),
    "bad: no rows": lambda: cal.ece([], []),
    "bad order": lambda: cal.brier_score(P, Y),
    "bad range": lambda: cal.log_loss(Y, [20, 70, 90, 40]),
    "bad: missing": lambda: cal.audit(Y, [0.2, None, 0.9, math.nan]),
    "bad labels": lambda: cal.auc(list("abba"), P),
    "bad sums": lambda: cal.audit([0, 2], [[0.5, 0.4, 0.3], [0.1, 0.1, 0.1]]),
    "bad weights": lambda: cal.ece(Y, P, sample_weight=[1, -1, 1, 1]),
    "bad bins": lambda: cal.ece(Y, P, n_bins=0),
    "bad method": lambda: cal.calibration_test(Y, P, method="magic"),
    "bad scale": lambda: cal.audit(Y, P, scale="percent"),
    "bad column": lambda: on_people(cal.audit, "gbm"),
    "bad costs": lambda: cal.decide(Y, P, costs=cal.Costs(fp=-1, fn=-1)),
    "bad aims": lambda: cal.decide(Y, P, capacity=0.1, odds=2),
    "bad: not fitted": lambda: cal.PlattCalibrator().transform(P),
    "bad width": lambda: cal.VectorCalibrator().fit(*rows("cup")[::-1]).transform(P),
    "bad policy": lambda: cal.load("senate.csv"),
    "bad dialect": lambda: cal.Policy(cal.PlattCalibrator().fit(P, Y)).to_sql("p", "oracle"),
    "bad tallies": lambda: cal.Tally.of(Y, P) + cal.Tally.of(*rows("cup")),
    "bad report": lambda: cal.report(0.5, "page.html"),
}


def jobs():
    """Each job's name and its steps."""
    for block in re.split(r"\n(?=\S)", COMMANDS.strip()):
        lines = [line.strip() for line in block.splitlines()]
        yield lines[0], [(line, partial(command, line)) for line in lines]
    for function, settings in ((metric, METRICS), (calibrator, CALIBRATORS)):
        for name, options in settings.items():
            steps = [(str(each), partial(function, name, **each)) for each in options]
            yield f"{function.__name__} {name}", steps
    yield from ((name, [(name, call)]) for name, call in CALLS.items())


def write_inputs(folder):
    """The few inputs that no public file provides."""
    games = table("nba_games").with_row_index("id").with_columns(home=pl.col("team1") < "M")
    games.filter(pl.col("season") < 2019).write_csv(folder / "early.csv")
    games.filter(pl.col("season") >= 2019).write_csv(folder / "recent.csv")
    games.select("id", "date", "home", "prob1").write_parquet(folder / "scored.parquet")
    came = pl.col("date").str.to_date() + pl.duration(days=pl.col("id") % 40)
    labels = games.filter(pl.col("id") % 97 > 0).select("id", won="prob1_outcome", came=came)
    labels.write_parquet(folder / "labels.parquet")
    (folder / "empty.csv").write_text("")
    (folder / "ragged.csv").write_text("prob,outcome\n0.2,0\n0.7,1,1\n0.9,1\n")


# Recording one side


def command(line):
    main = import_module("calibrant.cli").main
    return {"exit": main(shlex.split(Template(line).substitute(WORDS)))}


def attempt(call):
    try:
        return plain(call())
    except (Exception, SystemExit) as error:
        return {"raised": f"{type(error).__name__}: {error}"}


def plain(value):
    if isinstance(value, pl.DataFrame):
        return {"types": str(value.schema), "rows": value.write_csv()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    if hasattr(value, "to_dict"):
        words = {} if type(value).__str__ is object.__str__ else {"printed": str(value)}
        return words | value.to_dict()
    return value


def content(path):
    """What a written file holds, in a form that bears a change in a float's last digits."""
    if path.suffix == ".parquet":
        return plain(pl.read_parquet(path))
    if path.suffix == ".npy":
        return plain(np.load(path))
    if path.suffix == ".onnx":
        onnx = import_module("onnx")
        model = onnx.load(path)
        numbers = [onnx.numpy_helper.to_array(x).tolist() for x in model.graph.initializer]
        model.graph.ClearField("initializer")
        model.ClearField("producer_version")
        return {"graph": digest(model.SerializeToString()), "numbers": numbers}
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".json":
        return {key: entry for key, entry in json.loads(text).items() if key != "checksum"}
    if path.suffix == ".html":
        specs = re.findall(r'<script type="application/json"[^>]*>(.*?)</script>', text, re.S)
        pieces = re.split(r"<script.*?</script>|<style.*?</style>|<[^>]*>", text, flags=re.S)
        visible = (" ".join(html.unescape(piece).split()) for piece in pieces if piece.strip())
        return {"text": "\n".join(visible), "charts": [json.loads(spec) for spec in specs]}
    return text


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def written():
    files = (path for path in sorted(Path().iterdir()) if not path.is_symlink())
    return {path: path.read_bytes() for path in files}


def observe(call):
    """All that one step returns, prints, warns of and writes."""
    before = written()
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err), warnings.catch_warnings(record=True) as caught:
        seen = {"result": attempt(call)}
    seen["warnings"] = [f"{each.category.__name__}: {each.message}" for each in caught]
    seen["stdout"], seen["stderr"] = (stream.buffer.getvalue().decode() for stream in (out, err))
    if seen["stdout"].startswith("{"):
        seen["stdout"] = attempt(partial(json.loads, seen["stdout"]))
    changed = (path for path, data in written().items() if data != before.get(path))
    return seen | {path.name: attempt(partial(content, path)) for path in changed}


@contextmanager
def workplace(inputs):
    """A new working folder in which every input has a short, relative name."""
    with tempfile.TemporaryDirectory(dir=inputs.parent, prefix="job-") as folder, chdir(folder):
        for path in [*DATA.iterdir(), *inputs.iterdir()]:
            Path(path.name).symlink_to(path)
        yield


def footprint(package):
    """How much of the package one audit with a report needs. It must run before all else."""
    called = set()

    def note(frame, *_):
        code = frame.f_code
        if code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<"):
            called.add(code.co_filename)

    threading.settrace(note), sys.settrace(note)
    observe(partial(command, "audit $nba -o report.html"))
    threading.settrace(None), sys.settrace(None)
    files = {str(path) for path in package.rglob("*.py")}
    imported = files & {vars(module).get("__file__") for module in list(sys.modules.values())}
    return f"an audit calls {len(called & files)} and imports {len(imported)} of {len(files)} files"


def record(target, words):
    """Write a line of JSON for each job, and a last one of figures."""
    package = Path(os.environ["PYTHONPATH"]) / "calibrant"
    if Path(cal.__file__).parent != package:
        sys.exit(f"Imported {cal.__file__}, which is not in {package}.")
    inputs = Path(tempfile.mkdtemp(dir=target.parent))
    write_inputs(inputs)
    with workplace(inputs):
        reach = footprint(package)
    start, used = time.perf_counter(), time.process_time()
    with target.open("w") as file:
        for name, steps in jobs():
            if words in name:
                with workplace(inputs):
                    seen = {
                        f"{i}. {step}": observe(call) for i, (step, call) in enumerate(steps, 1)
                    }
                    line = json.dumps([name, seen], default=str).replace(str(Path.cwd()), ".")
                print(re.sub(rf"\b{re.escape(cal.__version__)}\b", "VERSION", line), file=file)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        took = f"{time.perf_counter() - start:.1f} s ({time.process_time() - used:.1f} s of CPU)"
        print(json.dumps(f"{took}, {megabytes:.0f} MB at peak; {reach}"), file=file)


# Comparing two sides

DECIMAL = re.compile(r"(-?\d+\.\d+(?:[eE][-+]?\d+)?|-?\d+[eE][-+]\d+)")


def close(old, new):
    return math.isclose(old, new, rel_tol=1e-9) or (math.isnan(old) and math.isnan(new))


def same_text(old, new):
    """Whether they are the same but for the last digits of long numbers."""
    olds, news = DECIMAL.split(old), DECIMAL.split(new)
    return olds[::2] == news[::2] and all(
        a == b or (max(len(a), len(b)) > 10 and close(float(a), float(b)))
        for a, b in zip(olds[1::2], news[1::2], strict=True)
    )


def contrast(old, new):
    """Both texts, cut to where they part."""
    unlike = (i for i, (a, b) in enumerate(zip_longest(old, new)) if a != b)
    start = max(0, next(unlike, 0) - 25)
    return " -> ".join(f"{'...' * (start > 0)}{text[start : start + 80]}" for text in (old, new))


def differences(old, new, path=""):
    if isinstance(old, dict) and isinstance(new, dict):
        # A new field breaks no program, so only the old ones are compared.
        for key in old:
            yield from differences(old[key], new.get(key, ...), f"{path}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"{path}: {len(old)} -> {len(new)} entries"
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from differences(*pair, f"{path}[{index}]")
    elif isinstance(old, str) and isinstance(new, str):
        if old != new and not same_text(old, new):
            olds, news = old.split("\n"), new.split("\n")
            for _, i, j, k, m in difflib.SequenceMatcher(None, olds, news).get_opcodes():
                a, b = "\n".join(olds[i:j]), "\n".join(news[k:m])
                if j - i != m - k or not same_text(a, b):
                    yield f"{path}, line {i + 1}: {contrast(repr(a), repr(b))}"
    elif type(old) is not type(new) or not (close(old, new) if type(old) is float else old == new):
        yield f"{path}: {contrast(*('absent' if x is ... else repr(x) for x in (old, new)))}"


def changes(old, new):
    """For each output of a job that differs, its first difference and a count of the others."""
    for step in old:
        for part in old[step] | new[step]:
            found = differences(old[step].get(part, ...), new[step].get(part, ...), part)
            if first := next(found, None):
                more = sum(1 for _ in found)
                yield f"[{step}] " * (len(old) > 1) + first + f" (and {more} more)" * (more > 0)


def git(*arguments):
    done = subprocess.run(["git", "-C", ROOT, *arguments], stdout=subprocess.PIPE)
    return sys.exit(2) if done.returncode else done.stdout


def launch(source, target, words):
    fixed = {"OPENBLAS_NUM_THREADS": "1", "COLUMNS": "100", "NO_COLOR": "1"}
    env = os.environ | fixed | {"PYTHONPATH": str(source), "CALIBRANT_DATA": str(DATA)}
    line = [sys.executable, "-P", __file__, "-", f"-k={words}", "--record", target]
    return subprocess.Popen(line, env=env, stdin=subprocess.DEVNULL)


def read(path):
    *lines, figures = map(json.loads, path.read_text().splitlines())
    return dict(lines), figures


def compare(revision, words):
    commit = git("rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    store = ROOT / "build" / "snapshots"
    store.mkdir(parents=True, exist_ok=True)
    whole, part = (
        store / f"{commit}-{digest(Path(__file__).read_bytes() + each.encode())}.jsonl"
        for each in ("", words)
    )
    kept = whole if whole.exists() else part
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        sides = [launch(ROOT / "src", folder / "new.jsonl", words)]
        if not (cached := kept.exists()):
            subprocess.run(["tar", "-xC", folder], input=git("archive", commit, "src"), check=True)
            sides.append(launch(folder / "src", folder / "old.jsonl", words))
        codes = [side.wait() for side in sides]
        if not cached and codes[1] == 0:
            draft = kept.with_suffix(f".{os.getpid()}")
            draft.write_bytes((folder / "old.jsonl").read_bytes())
            draft.replace(kept)
        if any(codes):
            return 2
        (old, before), (new, after) = read(kept), read(folder / "new.jsonl")
    differing = {name: found for name in new if (found := list(changes(old[name], new[name])))}
    for name, found in differing.items():
        print(name, *found[:LINES_A_JOB], sep="\n    ")
        if len(found) > LINES_A_JOB:
            print(f"    and {len(found) - LINES_A_JOB} more outputs")
    print(f"{revision}{f' (kept, {len(old)} jobs)' * cached}: {before}\ncheckout: {after}")
    print(f"{len(differing)} of {len(new)} jobs differ.")
    return int(bool(differing))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("-k", default="", metavar="TEXT", help="only jobs with this in their name")
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not DATA.is_dir():
        parser.error(f"{DATA} is absent. Set CALIBRANT_DATA to its place.")
    if not any(given.k in name for name, _ in jobs()):
        parser.error(f"No job has {given.k!r} in its name.")
    return record(given.record, given.k) if given.record else compare(given.revision, given.k)


if __name__ == "__main__":
    sys.exit(main())
