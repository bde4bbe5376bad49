"""A benchmark's rows, and the files in which a hub serves them."""

import io

import pyarrow.parquet

from support.official import classic_row, eval_script

ROWS = [
    classic_row(problem_statement='=1+1, "quoted";\r\n\r\nand é', eval_script=eval_script("abcd")),
    classic_row("shop__shop-2", eval_script=eval_script("abcd")),
]


def as_parquet(rows):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


PRO_V1 = classic_row(before_repo_set_cmd="true", selected_test_files_to_run="[]", version=None)
PRO_V2 = PRO_V1 | {"docker_image": "example/swe-bench_pro-v2:a", "version": "2.0.0", "hard": False}


PRO_FILES = {
    f"data/{name}/test-00000-of-00001.parquet": as_parquet([row])
    for name, row in {"default": PRO_V2, "hard": PRO_V2, "v1": PRO_V1}.items()
}
