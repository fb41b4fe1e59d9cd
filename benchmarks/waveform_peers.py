"""alphacsc and SPORCO, with positive codes. Signals and atoms have a last axis for channels."""

import time
import warnings

import numpy as np
import sporco.fft
from alphacsc import learn_d_z_multi
from alphacsc.update_z_multi import update_z_multi
from numba import NumbaPerformanceWarning
from sporco.admm.cbpdn import ConvBPDN
from sporco.dictlrn.cbpdndl import ConvBPDNDictLearn

from ._quick import size

sporco.fft.pyfftw_threads = 1
warnings.filterwarnings("ignore", category=NumbaPerformanceWarning)


def alphacsc_codes(X, atoms, penalty, tol):
    """By locally greedy coordinate descent, its fastest solver here: (signal, atom, position)."""
    options = {"solver": "lgcd", "solver_kwargs": {"tol": tol}}
    return update_z_multi(X.swapaxes(1, 2).copy(), atoms.swapaxes(1, 2).copy(), penalty, **options)[
        0
    ]


def _for_sporco(array):
    """(sample, channel, signal or atom), in float32, which is faster."""
    return np.ascontiguousarray(array.transpose(1, 2, 0), np.float32)


def _admm_options(rho):
    return {"NonNegCoef": True, "rho": rho, "AutoRho": {"Enabled": False}}


def sporco_codes(X, atoms, penalty, rho, n_steps):
    options = ConvBPDN.Options(_admm_options(rho) | {"MaxMainIter": n_steps, "FastSolve": True})
    solver = ConvBPDN(_for_sporco(atoms), _for_sporco(X), penalty, options, dimK=1, dimN=1)
    codes = solver.solve().reshape(X.shape[1], len(X), len(atoms))
    return codes.transpose(1, 2, 0)[:, :, : X.shape[1] - atoms.shape[1] + 1]


def alphacsc_path(X, first, penalty, tol, n_steps=20):
    """The CPU seconds and the atoms after each step of learning."""
    path, start = [], time.process_time()

    def record(encoder, objectives):
        path.append((time.process_time() - start, encoder.D_hat.swapaxes(1, 2).copy()))

    learn_d_z_multi(
        X.swapaxes(1, 2).copy(),
        *first.shape[:2],
        n_iter=size(n_steps, 2),
        reg=penalty / X.std(),  # it scales the signals, and not the penalty
        rank1=False,
        solver_z="lgcd",
        solver_z_kwargs={"tol": tol},
        D_init=first.swapaxes(1, 2).copy(),
        raise_on_increase=False,
        verbose=0,
        callback=record,
    )
    return path


def sporco_path(X, first, penalty, rho, n_steps=80):
    """ADMM's two step sizes are multiples of `rho`, in the best ratio found on another seed."""
    path, start = [], time.process_time()

    def record(solver):
        if solver.j % 5 == 4:
            atoms = solver.getdict().reshape(first.shape[1], -1, len(first)).transpose(2, 0, 1)
            path.append((time.process_time() - start, atoms.astype(float)))

    options = {
        "MaxMainIter": size(n_steps, 5),
        "Callback": record,
        "CBPDN": _admm_options(rho * penalty),
        "CCMOD": {"rho": 60.0 * rho, "AutoRho": {"Enabled": False}},
    }
    options = ConvBPDNDictLearn.Options(options, dmethod="cns")
    data = _for_sporco(first)[:, 0], _for_sporco(X)[:, 0]
    ConvBPDNDictLearn(*data, penalty, options, dmethod="cns", dimK=1, dimN=1).solve()
    return path
