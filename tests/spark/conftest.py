"""One cluster of two executor processes, on the loopback address."""

import os
import shutil
import subprocess
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path

import pytest

SETTINGS = {
    "spark.master": "local-cluster[2,1,1024]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    # Far less than the rows of the largest frame here would take.
    "spark.driver.maxResultSize": "8m",
    "spark.scheduler.minRegisteredResourcesRatio": "1",
    "spark.sql.session.timeZone": "America/New_York",
    "spark.sql.shuffle.partitions": "2",
    # These JVMs are too short-lived to repay their slower compiler.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.executor.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
}


def _require_spark():
    stop = pytest.fail if os.environ.get("CALIBRANT_REQUIRE_SPARK") else pytest.skip
    if not find_spec("pyspark"):
        stop("pyspark is absent; run make test-spark, or pip install 'calibrant[spark]'")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        stop("Java is absent; on Debian, apt-get install openjdk-17-jre-headless")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    _require_spark()
    import pyspark
    from pyspark.sql import SparkSession

    folder = tmp_path_factory.mktemp("spark")
    # Executors log under SPARK_HOME, so they get one outside the installed package.
    for name in ("bin", "jars", "python"):
        (folder / name).symlink_to(Path(pyspark.__file__).parent / name)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        patch.setenv("SPARK_HOME", str(folder))
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("SPARK_LOCAL_DIRS", str(folder))
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        settings = SETTINGS | {"spark.sql.warehouse.dir": str(folder / "warehouse")}
        session = SparkSession.builder.config(map=settings).getOrCreate()
    gateway = session.sparkContext._gateway
    try:
        yield session
    finally:
        session.stop()
        gateway.shutdown()
        # The JVM ends when its input does.
        gateway.proc.stdin.close()
        try:
            gateway.proc.wait(30)
        except subprocess.TimeoutExpired:
            gateway.proc.kill()
