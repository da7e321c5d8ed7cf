import subprocess
import sys


def test_great_expectations_leaves_pyspark_alone_and_a_one_line_program_running():
    program = "import sys, dpa_tasks.validation.data_docs; print('pyspark' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
