import sys

from sklearn_sparse import precompile
from sklearn_sparse._kernels.cache import KernelCache


def test_precompile_reaches_every_kernel(monkeypatch, capsys):
    reached, kernels = set(), set()

    def watch(module, name, kernel):
        def watched(*arguments):
            reached.add(kernel)
            return kernel(*arguments)

        kernels.add(kernel)
        monkeypatch.setattr(module, name, watched)

    for module in [each for name, each in sys.modules.items() if "sklearn_sparse." in name]:
        for name, value in list(vars(module).items()):
            if isinstance(getattr(value, "_cache", None), KernelCache):
                watch(module, name, value)
    precompile.main()
    assert len(kernels) > 20
    assert not [kernel.__name__ for kernel in kernels - reached]
    assert "100%" in capsys.readouterr().err
