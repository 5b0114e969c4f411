"""The roles of columns and variables, and the names that imply them."""

import re
from enum import StrEnum

from neurosim.io.tables.cells import normalize_column_name


class Role(StrEnum):
    STIMULUS = "stimulus"
    NEURON = "neuron"
    TRIAL = "trial"
    RESPONSE = "response"
    AREA = "area"
    TIME_MS = "time_ms"
    ONSET = "onset"
    X_DEG = "x_deg"
    Y_DEG = "y_deg"
    SIZE_DEG = "size_deg"
    RADIUS_DEG = "radius_deg"
    DISSIMILARITY = "dissimilarity"
    SIMILARITY = "similarity"
    IGNORE = "ignore"
    # The roles below are only inferred.
    PARAMETER = "parameter"  # a stimulus parameter of a protocol
    SESSION = "session"  # the same neuron id in two sessions may denote two neurons
    BLOCK = "block"  # trial numbers restart in each block
    FLAG = "flag"  # marks invalid trials or neurons
    FILTER = "filter"  # named in --where
    CONDITION = "condition"  # must be constant over the repeats of a stimulus
    COVARIATE = "covariate"  # a condition if it has few values
    SPIKE_TIME = "spike_time"
    INDEX = "index"
    METADATA = "metadata"  # has no effect on the responses
    UNKNOWN = "unknown"


ASSIGNABLE_ROLES = tuple(Role)[: tuple(Role).index(Role.IGNORE) + 1]

_ID_SUFFIXES = ("id", "ids", "name", "names", "label", "labels", "file", "files", "filename", "path", "number", "num")
_COUNTER_SUFFIXES = ("no", "nr", "index", "idx", "order")


def _expand_id_names(words: str) -> tuple[str, ...]:
    suffixes = [separator + suffix for suffix in (*_ID_SUFFIXES, *_COUNTER_SUFFIXES) for separator in ("_", "")]
    return tuple(dict.fromkeys(word + suffix for word in words.split() for suffix in ("_id", "", "s", *suffixes)))


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The order of the names is their priority.
PRIMARY_STIMULUS_NAMES = (*_expand_id_names("stimulus stim image img picture"), "stimuli")
STIMULUS_NAMES = (*PRIMARY_STIMULUS_NAMES, *_expand_id_names("file shape condition cond frame"))
NEURON_WORDS = "neuron unit cell neuroid roi cluster clu site channel electrode voxel"
NEURON_NAMES = tuple(name for name in _expand_id_names(NEURON_WORDS) if not name.startswith("cluster_label"))
SUBJECT_NAMES = _expand_id_names("animal monkey subject subj sub participant mouse")
SUMMARY_NAMES = _split_words("mean average avg median total sum sd std sem")  # of the neurons of a table
COUNT_NAMES = _split_words("count counts")  # of spikes, or of trials
TRIAL_COUNT_NAMES = frozenset(
    name
    for word in ("trial", "repeat", "repetition", "rep")
    for plural in ("", "s")
    for name in (*(f"{prefix}{word}{plural}" for prefix in ("n", "n_", "num", "num_")), f"{word}_count{plural}")
)
_RESPONSE_WORDS = "response resp rate firing_rate mean_rate mean_response fr spike_count spike_rate spikes value dff"
_RESPONSE_UNITS = ("", "s", "_hz", "_sp_s", "_spikes_s", "_s", "_sec", "_per_s", "_per_sec", "_per_second")
RESPONSE_NAME_WORDS = _split_words("response responses resp rate rates spike spikes nspikes count counts dff fr")
_TIME_MS_NAMES = "time_ms times_ms t_ms bin_start_ms bin_starts_ms bin_ms time_bin_ms"
_AREA_NAMES = "area areas region regions brain_area brain_region visual_area cortical_area structure structure_acronym"

_ROLE_BY_NAME = {
    name: role
    for role, names in {
        Role.STIMULUS: STIMULUS_NAMES,
        Role.NEURON: NEURON_NAMES,
        Role.TRIAL: _expand_id_names("repeat repetition rep trial presentation"),
        Role.RESPONSE: [word + unit for word in _RESPONSE_WORDS.split() for unit in _RESPONSE_UNITS],
        Role.AREA: [*_AREA_NAMES.split(), "ecephys_structure_acronym"],
        Role.TIME_MS: _TIME_MS_NAMES.split(),
        Role.SESSION: (*SUBJECT_NAMES, *_expand_id_names("session day date penetration probe array shank tetrode")),
        Role.BLOCK: (*_expand_id_names("block run"), "stimulus_block"),
        Role.INDEX: ["", "id", "ids", "index", "idx", "row", "row_names", "no", "nr", "order"],
        Role.COVARIATE: ["time", "times", "time_s", "t_s", "bin", "bins", "time_bin", "bin_start", "bin_center"],
        Role.CONDITION: ["eye"],
        Role.METADATA: [*TRIAL_COUNT_NAMES, *_expand_id_names("fold")],
    }.items()
    for name in names
}

_TIME_WORDS = _split_words("time times timestamp timestamps ms s sec t ts")
_FLAG_WORDS = _split_words(
    "abort aborted invalid valid bad good exclude excluded include included reject rejected discard discarded keep "
    "usable artifact artefact broke broken break brk omitted omission blank fixation fixated fix correct incorrect "
    "success successful complete completed error errors err errorcode outcome status result quality kslabel noise "
    "flag flags flagged ok skip skipped drop dropped fail failed blink mask missing breaks"
)
INCIDENTAL_WORDS = _split_words(
    "rt reaction latency eye gaze pupil saccade reward juice lick running baseline spontaneous timestamp timestamps "
    "iti isi note notes comment comments remark remarks description info experimenter depth snr waveform temperature"
)
_METADATA_WORDS = INCIDENTAL_WORDS | {"onset", "offset", "start", "stop", "end"}
_CONDITION_WORDS = _split_words(
    "contrast luminance size orientation direction position attention attended task cue drug laser opto category "
    "class label group object outline"
)
_COVARIATE_WORDS = _split_words("duration bin window epoch period")
_BOOKKEEPING_NAME = re.compile(r"unnamed_\d+(_\d+)?|level_\d+|index_\d+")


def split_name(name: str) -> list[str]:
    """Return the lowercase words of a column name, which may be in camel case."""
    return normalize_column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).split("_")


def infer_role(name: str) -> Role:
    """Return the role that the name of a column or variable implies."""
    words = split_name(name)
    key = "_".join(words)
    exact_role = _ROLE_BY_NAME.get(key) or _ROLE_BY_NAME.get(normalize_column_name(name))
    if exact_role:
        return exact_role
    if _BOOKKEEPING_NAME.fullmatch(key):
        return Role.INDEX
    if any(character.isdigit() for character in key):
        return Role.UNKNOWN  # a name such as day1_cell3 may denote a neuron
    return _infer_role_from_words(set(words), key)


def _infer_role_from_words(words: set[str], key: str) -> Role:
    if (words & {"spike", "spikes", "spk"} and words & (_TIME_WORDS - {"s", "sec"})) or key in (
        "spiketime",
        "spiketimes",
        "spike_s",
    ):
        return Role.SPIKE_TIME
    is_measurement = bool(words & (_TIME_WORDS | {"duration", "x", "y", "onset"}))
    marks_abort = bool(words & {"abort", "aborted", "break", "broke"})  # even as the time of that event
    if marks_abort or (words & _FLAG_WORDS and not is_measurement):
        return Role.FLAG
    if words & set(NEURON_WORDS.split()):
        return Role.UNKNOWN
    if words & _COVARIATE_WORDS:
        return Role.COVARIATE
    if words & _CONDITION_WORDS and not words & {"pupil", "eye", "gaze", "reward", "time"}:
        return Role.CONDITION
    if words & (_METADATA_WORDS | _FLAG_WORDS) or (len(words) > 1 and "time" in words):
        return Role.METADATA
    return Role.UNKNOWN


def is_known_name(name: str) -> bool:
    """Return whether `name` is one of the column names that identify a header."""
    structural_roles = (Role.STIMULUS, Role.NEURON, Role.TRIAL, Role.RESPONSE)
    return infer_role(name) in structural_roles or normalize_column_name(name) in (*COUNT_NAMES, "id")


def is_area_name(label: str) -> bool:
    """Return whether `label` is the name of a visual area."""
    return bool(re.fullmatch(r"v[1-4][adv]?|[acp]?it|te|teo|te[adpv]{1,2}|mt|mst|lgn|vis[a-z]{1,3}", label.casefold()))
