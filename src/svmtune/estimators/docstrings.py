"""The numpydoc text that several estimators share, so that each has all of it."""

import inspect
import re
from textwrap import indent
from typing import TypeVar

Documented = TypeVar("Documented")

_PARAMETERS = """\
C : float, default=1.0
    The cost of margin violations. A larger C regularises less.
epsilon : float, default=0.1
    Errors up to this size, in the target's units, cost nothing.
nu : float, default=0.5
    From 0 to 1: at most this share of the rows violates a margin, and at least this share are
    support vectors.
kernel : str or callable
    "rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed", a formula such as
    "exp(-gamma*norm1(x-y))", or a function of two matrices of rows, which several threads may call.
    The default of a single fit is "rbf". A search also takes "learned", a kernel on a monotone map
    of each column, which each fold learns from its training rows. Its default, "auto", compares
    that with the RBF kernel, both with squared losses, and follows the held-out squared hinge loss
    in place of accuracy. "auto" is just "rbf" for one class, with another `search`, or if `space`
    names "kernel", "feature_weights", "nu" or a kernel's parameter.
degree : int, default=3
    The polynomial kernel's.
gamma : {"scale", "auto"} or float, default="scale"
    "scale" is `1 / (n_features * X.var())`, and "auto" is `1 / n_features`.
coef0 : float, default=0.0
    The constant term of the polynomial and sigmoid kernels.
kernel_params : dict, optional
    Values for a formula's constants, other than `gamma`, `degree` and `coef0`.
max_iter : int, default=-1
    The most SMO steps in one solve. -1 means a million, plus 500 for each row.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    Whether `decision_function` has a column for each class, or for each pair of classes.
search : {"npso", "pso", "grid", "random", "npso-paper", "pso-paper"} or Strategy, default="npso"
    The names stand for `NestedSwarm()`, `Swarm()`, `Grid()`, `RandomSearch()`,
    `NestedSwarm.paper()` and `Swarm.paper()`.
solver : {"auto", "exact", "low-rank", "local"}
    "local" fits an exact SVM to each of many overlapping cells, and "low-rank" puts a Nystrom
    factor in the kernel matrix's place. Both take linear time. "auto", the searches' default, is
    exact up to 10,000 rows, and then picks by held-out error. A single fit's default is "exact".
rank : int, optional
    Of that factor. By default a search doubles it up to 1,024 while the score rises.
cell_rows : int, optional
    The rows of a cell, overlap included, for `solver="local"`. By default 1,536.
max_support_vectors : int, optional
    A larger model is cut down to this many vectors, and `best_score_` is that of such models.
select : "auto", int, list of int or Range, optional
    Keep this many features, those with the highest F statistic. The search picks among several
    sizes: a `Range` is doubled through, and "auto" runs from 2 to every feature.
pca : "auto", int, list of int or Range, optional
    Keep this many principal components, likewise. "auto" runs up to 256.
grammar : {"extended", "paper"}, default="extended"
    "extended" returns a tuned classic kernel unless a formula clearly beats it. "paper" is the
    published grammar and reward, and returns its best formula whatever that scores.
controller : {"rnn", "reinforce", "random"}, default="rnn"
    What proposes the formulas. "rnn" is a recurrent network that learns from its best formulas,
    "reinforce" is that network trained by plain policy gradient as published, and "random" draws
    uniformly.
n_candidates : int, default=1200
    The most formulas that the controller proposes. One that it repeats is scored once.
search_rows : int, default=1500
    The most rows that formulas are explored on. The finals use up to twice as many, and the winner
    is fitted on all.
image_shape : (int, int), optional
    The height and width of grey images that are stored row by row, so that formulas may pool
    neighbouring pixels.
space : dict or list of dict, optional
    For each parameter a `Range`, a SciPy distribution, a list of values or one value. The names are
    "C", "epsilon", "nu" in place of either,
    the kernel's parameters, "kernel", "scale", "feature_weights", "class_weight", "loss"
    and "preprocessor__name"; a formula search takes only the first two. A number that is left out
    gets a range derived from the data.
cv : int, "leave-one-out", splitter or iterable of splits, default=5
    As in scikit-learn: a number means folds that are stratified for a classifier, and keep groups
    whole. "leave-one-out" makes a fold of each group, or of each row, and pools the scores.
shuffle : bool, default=False
    Whether to shuffle the rows, by `random_state`, before cutting them into folds. It applies only
    if `cv` is a number.
column_kinds : dict, optional
    The kind of some columns, by name or position: "number", "category", "date", "free text" or
    "id". The other columns' kinds follow from their types and values.
clean : bool, default=True
    Whether to act on the findings about the data: to choose folds that suit it, to leave out ids
    and rows of totals, and to read codes for missing values as gaps.
time : "auto", str, int or None, default="auto"
    A column, by name or position, in whose order the folds run, so that each is scored on later
    rows than it trained on. "auto" takes a column of dates over which the rows drift.
scoring : str, callable, list or dict, optional
    As in `GridSearchCV`. By default accuracy, or R2 for regression. A metric of probabilities
    turns `calibration` on.
refit : bool, str or callable, default=True
    As in `GridSearchCV`. The search follows the metric named here, or else the first one.
scale : {"auto", "standard", "minmax"} or None, default="auto"
    "auto" standardises the columns that are not indicators, unless all share one range already or
    the rows are normalised. It ignores wild cells, which lie far beyond the rest of their column.
preprocessor : transformer, optional
    It comes before the scaling, and is fitted once for each fold.
loss : str, optional
    "hinge" or "squared_hinge" for classes, and "epsilon_insensitive" or
    "squared_epsilon_insensitive" for regression. The default is the plain loss. A search that tries
    the learned kernel takes the squared one instead, unless its metric is an absolute error. So
    does the default search of a linear classifier on sparse rows, if there is no `space`. As in
    `LinearSVC` and `LinearSVR`, C multiplies the weighted sum of the losses. The intercept is not
    penalised.
class_weight : dict or "balanced", optional
    What C is multiplied by for each class. "balanced" is in inverse proportion to its rows.
calibration : {"sigmoid"}, optional
    Adds `predict_proba`, fitted on held-out margins. `predict` then gives the class with the
    highest probability times class weight. `kernel="auto"` gives probabilities without it, unless
    `threshold` is a number or there are several targets. With class weights or a metric such as
    "f1", its `predict` then still goes by the margins.
threshold : float or str, optional
    For two classes: `predict` gives `pos_label` where its probability, or without calibration its
    margin, reaches this. Text has it chosen on out-of-fold outputs: a metric to maximise, such as
    "f1", or a wanted level, such as "recall=0.8". The search's own scores do not use it.
pos_label : label, optional
    The class that `threshold` and metrics such as "f1" are about. By default the threshold is about
    `classes_[1]`, and those metrics are about the label 1.
tol : float, default=1e-3
    The largest KKT violation, against the float64 kernel. For regression it is in standard
    deviations of the targets that are not wild.
return_train_score : bool, default=False
    Whether `cv_results_` also has the scores of each fold's training rows.
return_out_of_fold : bool, default=False
    Whether to keep the winner's prediction for each held-out row, in `out_of_fold_`.
error_score : "raise" or float, default=nan
    The score that `cv_results_` shows for a candidate that fails. Such a candidate never wins.
time_limit : float, optional
    Seconds for the whole fit. Up to 4,000 rows, the quick refit comes on top.
checkpoint : path, optional
    A folder in which finished work is kept, so that the same search can resume.
random_state : int or RandomState, optional
    A seed gives one result at any `n_jobs`, as long as whole matrices fit in memory.
n_jobs : int, optional
    The number of threads, by default one a core.
memory_limit : int or str, optional
    Bytes, or text such as "8GB", for all threads together. By default 70% of what the machine or
    its container has free.
device : {"cpu", "cuda"}, default="cpu"
    "cuda" runs on an NVIDIA GPU, and needs CuPy: the extra `cuda12` or `cuda13`.
cluster : Dask client or address, optional
    Runs the search on its workers, and needs the extra `dask`. The refit runs here.
verbose : int, default=0
    Above 0, prints the best so far to standard error after each kernel matrix.
X : array, sparse matrix or data frame
    The rows. With a precomputed kernel, its values between them and the training rows.
y : array of shape (n_rows,)
    Labels of any type that sorts, or numbers for regression. Several columns are several targets,
    which for a classifier hold 0 or 1.
sample_weight : array of shape (n_rows,), optional
    It multiplies a row's C and its part in a score. A weight of zero leaves the row out.
groups : array of shape (n_rows,), optional
    No group is ever on both sides of a split.
level : float, default=0.9
    The share of new rows whose true value should lie within their bounds.
of : label, optional
    The class, or the target's position or name, whose output is explained. Of two classes it is by
    default the second, as in `decision_function`, and of more the class that each row is given.
**params
    With metadata routing on, what the scorers request.
"""

_SECTIONS = {
    "{svm_attributes}": """\
support_, support_vectors_, n_support_ : ndarray
    The support vectors' positions, their values, and their number in each class.
dual_coef_, intercept_ : ndarray
    The decision functions' coefficients and constants, laid out as in scikit-learn. A local model
    lacks them, since each of its cells has its own.
coef_ : ndarray
    The weight of each feature, for the linear kernel.
solver_ : {"exact", "linear", "low-rank", "local"}
    What ran. "linear" is exact too, and needs no kernel matrix.
rank_ : int or None
    The rank of the low-rank solver's factor.
n_iter_ : int or ndarray
    The SMO steps of each solve.
fit_status_ : int
    0 if the solver met `tol`, and otherwise 1.
""",
    "{search_attributes}": """\
expected_score_ : float
    The score to expect of the fitted model on new rows. It is NaN without a refit.
expected_score_interval_ : (float, float)
    Its 95% interval.
best_params_ : dict
    The winner's parameters. A formula's own constants are under "kernel_params".
best_score_ : float
    The winner's mean cross-validated score, which is optimistic.
best_score_error_ : float
    Its standard error over the folds.
baseline_score_ : float
    The score, on the same folds, of always predicting the commonest class or the mean. For
    absolute errors it predicts the median.
pooled_scores_ : dict
    The scores that single folds cannot give, computed on all out-of-fold predictions together.
out_of_fold_ : dict of ndarray
    With `return_out_of_fold`: "row", "fold" and "prediction", and any "decision" and
    "probabilities".
findings_ : list of dict
    What could make the score mislead, each also a `DataWarning`: "kind", "message", "columns",
    "rows", and "action", which is None if nothing was done about it.
best_estimator_ : Pipeline
    The steps "preprocessor", "scale" and "svm", fitted to all rows. It takes raw input. If it is
    changed or fitted again, the search predicts, saves and exports what it then holds.
best_index_, cv_results_, n_splits_, refit_time_, multimetric_, scorer_
    As in `GridSearchCV`, except that the winner of `kernel="auto"` need not rank first.
coef_ : ndarray
    If the winner is linear, the weight of each feature that reaches the "svm" step.
feature_importances_ : ndarray
    If the learned kernel was tried or feature weights won, each input column's share of the rise in
    held-out loss when the column's values are shuffled.
base_value_ : float or ndarray
    The output for the typical row, from which `explain` counts. Many classes have one each.
scale_ : {"standard", "minmax"} or None
    The winner's scaling. A learned map takes its place in the "scale" step.
scaled_per_fold_ : bool
    Whether each fold had a scaling of its own. Above 2,000 rows they share one, unless there is a
    preprocessor or a learned map.
solver_ : {"exact", "linear", "low-rank", "local"}
    What ran. "linear" is exact too, and needs no kernel matrix.
rank_ : int or None
    The rank of the low-rank solver's factor.
narrowed_on_ : list of int
    The sizes of the subsamples that the search went through first.
stop_reason_ : {"completed", "stalled", "time_limit", "interrupted"}
    "stalled" is a swarm's normal end: the score had levelled off.
""",
    "{formula_attributes}": """\
best_kernel_ : str
    The winner's formula with its constants written in, valid as `kernel=` on scaled features.
    It is "learned" if the learned kernel won.
verdict_ : str
    A sentence on what won, by how much, and whether that is beyond noise.
is_classic_ : bool
    Whether no formula beat the classic kernels, so that the winner is one of those.
leaderboard_ : list of dict
    The finalists, which `cv_results_` lists too, the winner first: "formula", "classic" (its name
    or None), "score", "spread", "cost" and "semidefinite".
history_ : list of dict
    Every proposal: "batch", "formula", "reward", "failure" and "elapsed" (seconds).
n_search_rows_, n_finals_rows_ : int
    The rows that formulas were explored on, and compared on.
""",
}


def documented(target: Documented) -> Documented:
    """Fill in a docstring's `{parameters}` from the signature, and its shared sections."""
    entries = {
        each.split()[0].strip("*"): each for each in re.findall(r"\S.*\n(?: .*\n)+", _PARAMETERS)
    }
    names = [*inspect.signature(target).parameters]  # type: ignore[arg-type]
    own = "".join(entry for name, entry in entries.items() if name in names)
    text = inspect.cleandoc(target.__doc__ or "")
    for placeholder, words in (
        _SECTIONS | {"{parameters}": f"Parameters\n----------\n{own}"}
    ).items():
        text = text.replace(placeholder, words.rstrip())
    target.__doc__ = indent(text, "    ").lstrip()
    return target
