"""The saved form of an estimator: parameters, plain arrays and numbers, and a format version.

A saved model names no class but the estimators and the priors, by their public paths. To change
what a released format holds, raise `estimator.FORMAT_VERSION`, add a module that converts the
older dictionaries, and add a fixture beside the old ones in ``tests/saved``.

A migration imports nothing of today's estimators, and spells out the value of each parameter that
it adds. So no later change of a default can alter a saved model.
"""
