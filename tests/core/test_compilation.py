"""What happens around the compiler."""

import gc
import importlib
import os
import sys

import pytest
from numba.core.errors import TypingError

from dejanav import inlined
from dejanav.cli.terminal import progress
from dejanav.core import precompilation
from dejanav.core.compilation import jit, watching


def test_progress_tells_of_a_kernel_that_compiles_and_not_of_its_parts(capsys):
    part, calls = jit(lambda x: x + 1), []
    whole = jit(lambda x: 2 * part(x))
    with progress(), watching(lambda: calls.append(1)):
        assert [whole(1), whole(2)] == [4, 6]
    assert calls == [1]
    assert capsys.readouterr().err == "Compiling for the first run: kernel 1\n"
    assert gc.isenabled()


def test_the_garbage_collector_is_back_after_a_failed_compilation():
    with pytest.raises(TypingError):
        jit(lambda x: x.nothing)(1)
    assert gc.isenabled()


def test_a_spare_core_compiles_the_listed_kernels_into_the_cache(tmp_path, monkeypatch):
    source = "from dejanav import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"
    (tmp_path / "listed.py").write_text(source)
    listing = tmp_path / "kernels.txt"
    listing.write_text(
        "listed gone (int64,)\nlisted double (int64, int64)\nlisted double (float64,)\n"
    )
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(precompilation, "_cores", lambda: 2)
    with precompilation.precompiling(listing):
        jit(lambda x: x)(1)
    double = importlib.import_module("listed").double
    assert double(1.5) == 3
    assert double.stats.cache_hits
    assert not double.stats.cache_misses


def test_a_part_of_a_kernel_can_still_be_called_from_python():
    part = inlined(lambda x: x + 1)
    assert [part(1), jit(lambda x: 2 * part(x))(1)] == [2, 4]
