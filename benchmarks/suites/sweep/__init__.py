"""Every public function and layer, at an odd size and at ten times its usual one."""

from benchmarks.suites.sweep import arrays, images, parameters, startup


def everything():
    for module in (arrays, images, parameters):
        yield from module.rows()


TABLES = {"sweep": everything, "startup": startup.races}
