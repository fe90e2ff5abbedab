"""A setting is found wherever it is made, and what only looks like one is left alone.

In each text, `§` stands for a variable's name.
"""

import pytest
from support import config, findings, write

REAL, TYPO, MYTH = "NUMBA_NUM_THREADS", "NUMBA_NUM_THRAEDS", "NUMBA_DISABLE_CACHE"

PYTHON = [
    'run(job, env={**os.environ, "§": "1"})',
    'run(job, env=os.environ | {"§": "1"})',
    'run(job, env=dict(os.environ, §="1"))',
    'mine = os.environ.copy()\nmine["§"] = "1"',
    'mine = dict(os.environ)\nmine.update(§="1")',
    'self.extra.setdefault("§", "1")',
    'os.environ |= {"§": "1"}',
    'os.putenv("§", "1")',
    'os.environ["OMP_NUM_THREADS"] = os.environ["§"] = "1"',
    '@patch.dict(os.environ, {"§": "1"})\ndef test(): pass',
    'with patch.dict("os.environ", §="1"): pass',
    'with patch.dict(os.environ, [("§", "1")]): pass',
    'monkeypatch.setenv("§", "1")',
    'monkeypatch.setenv(name="§", value="1")',
    'monkeypatch.setitem(os.environ, "§", "1")',
    'session.env["§"] = "1"',
    'session.run("pytest", env={"§": "1"})',
    'ray.init(runtime_env={"env_vars": {"§": "1"}})',
    'env.set("§", "1")',
    'LIMITS = {"§": "1", "OMP_NUM_THREADS": "1"}',
    'def limits():\n    return {"§": str(count)}',
    'def start(env={"§": "1"}): pass',
    'V1EnvVar(name="§", value="1")',
    'conf.set("spark.executorEnv.§", "1")',
    'dask.config.set({"distributed.nanny.environ.§": 1})',
    'for name in ("OMP_NUM_THREADS", "§"):\n    os.environ[name] = "1"',
    'NAMES = ["OMP_NUM_THREADS", "§"]\nfor name in NAMES:\n    os.environ.setdefault(name, "1")',
    'os.environ.update({name: "1" for name in ("§", "OMP_NUM_THREADS")})',
    'os.environ.update(dict.fromkeys(["§", "OMP_NUM_THREADS"], "1"))',
    'key = "§"\nos.environ[key] = "1"',
    'os.system("§=1 python job.py")',
    'os.system(f"cd {folder} && §={count} python job.py")',
    'os.system("§=%d python job.py" % count)',
    'command = "§=" + str(count) + " python job.py"',
    'run(["env", "§=1", "python"])',
    'run(["docker", "run", "-e", "§=1", image])',
    'SLURMCluster(job_script_prologue=["export §=1"])',
    'script = """#!/bin/bash\nexport §=1\npython job.py\n"""',
    'file.write("export §=1\\n")',
    'print("export §=1", file=script)',
    'code = """\nimport os\nos.environ["§"] = "1"\n"""',
    'print "Python 2"\nos.environ["§"] = "1"',
    'x = "é😀"; os.environ["§"] = "1"; os.environ["§"] = "1"',
]
SHELL = [
    'bash -c "§=1 python job.py"',
    "ssh node 'export §=1; python job.py'",
    'sbatch --wrap="§=1 python job.py"',
    'command="§=1 python job.py"',
    "alias job='§=1 python job.py'",
    'export "§=1"',
    'export §="${COUNT:-1}"',
    '{ echo "A=1"; echo "§=1"; } >> $GITHUB_ENV',
    '{\n  echo "§=1"\n  echo "A=1"\n} >> "$GITHUB_ENV"',
    'echo "§=1" | tee -a "$GITHUB_ENV"',
    "printf '§=1\\n' >> $GITHUB_ENV",
    'cat >> "$GITHUB_ENV" <<EOF\n§=1\nEOF',
    "echo 'export §=1' >> ~/.bashrc",
    "cat > job.sh <<EOF\nexport §=1\nEOF",
    "cat > app.service <<EOF\n[Service]\nEnvironment=§=1\nEOF",
    "cat <<'EOF' > \"$UNITS/app.service.d/jit.conf\"\n[Service]\nEnvironment=§=1\nEOF",
    "cat <<EOF | sudo tee /etc/app.service\n[Service]\nEnvironment=§=1\nEOF",
    "cat > Dockerfile <<EOF\nENV §=1\nEOF",
    "sbatch <<EOF\nexport §=1\nEOF",
    "python - <<EOF\nimport os\nos.environ['§'] = '1'\nEOF",
    "export DATA=<path to data>\nexport §=1",
    "§=1 python job.py --input <your file>",
    "conda env config vars set §=1",
    "export APPTAINERENV_§=1",
    "docker run --env=§=1 image",
    "kubectl set env deployment/app §=1",
    "qsub -v A=1,§=1 job.pbs",
    "#PBS -v §=1",
    "#SBATCH --time=10 --export=ALL,§=1",
    "if [ -n x ; then (\nexport §=1",
    "§=1 job; §=1 job",
]
YAML = [
    "runtime_env:\n  env_vars:\n    §: '1'",
    "worker:\n  extraEnv:\n    - name: §\n      value: '1'",
    "- value: '1'\n  name: §",
    ".include:\n  variables: {§: '1'}",
    "app:\n  settings:\n    §: 1",
    "app:\n  docker_env_§: 1",
    "sparkConf:\n  spark.executorEnv.§: '1'",
    "build:\n  script_env:\n    - §=1",
    "env:\n  global:\n    - A=1 §=1",
    "jobs:\n  include:\n    - env: §=1",
    "env:\n  CIBW_ENVIRONMENT: A=1 §=1",
    "steps:\n  - shell: cmd\n    run: |\n      set §=1\n      pytest",
    'steps:\n  - shell: pwsh\n    run: |\n      $env:§ = "1"',
    'steps:\n  - run: echo "§=1" | Out-File -FilePath $env:GITHUB_ENV -Append',
    "steps:\n  - run: >-\n      §=1\n      pytest",
    "steps:\n  - name: §=1 is tested\n    run: §=1 pytest".replace("§", REAL, 1),
    "container:\n  options: --gpus all -e §=1",
    "hooks:\n  - entry: env §=1 pytest",
    "command: [bash, -c, 'export §=1; job']",
    "args: [--env, §=1]",
    "setup_commands:\n  - export §=1",
    "{{- if .Values.on }}\nenv:\n  - name: §\n    value: {{ .Values.count | quote }}\n{{- end }}",
    "{% set name = 'x' %}\nbuild:\n  script_env:\n    - §=1",
    "a: {env: {§: 1}}\nb: {env: {§: 1}}",
]
TOML = [
    "[tool.pixi.feature.test.activation.env]\n§ = '1'",
    "[tasks]\ntest = { cmd = 'pytest', env = { § = '1' } }",
    "[tasks]\ntest = '§=1 pytest'",
    "[tool.poe.tasks.test]\nenv.§ = '1'",
    "[tool.poe.tasks.test]\nenv.§.default = '1'",
    '[tool.hatch.envs.test.env-vars]\n"§" = "1"',
    "[tool.hatch.envs.test.overrides]\nmatrix.jit.env-vars = [{ key = '§', value = '1' }]",
    "[tool.cibuildwheel]\nenvironment = 'A=1 §=1'",
    "[tool.tox.env_run_base]\nset_env = [{ file = 'a.env' }, { § = '1' }]",
    "[tool.tox]\nlegacy_tox_ini = '''\n[testenv]\nsetenv =\n  § = 1\n'''",
    "[[job]]\nenv = ['§=1']\n[[job]]\nenv = ['§=1']",
]
OTHERS = [
    (".pytest.ini", "[pytest]\nenv =\n  §=1"),
    ("tox.ini", "[testenv]\ncommands = env §=1 pytest"),
    ("ci/tox-gpu.ini", "[testenv]\nsetenv =\n  A = 1\n  § = 1"),
    ("setup.cfg", "[tool:pytest]\nenv = §=1"),
    ("uwsgi.ini", "[uwsgi]\nenv = §=1"),
    ("supervisord.conf", '[program:app]\nenvironment=A="1",§="1"'),
    ("app.service", '[Service]\nEnvironment="A=1" "§=1"'),
    ("app.service", "[Service]\nEnvironment=§=1"),
    ("devcontainer.json", '{\n  // A comment.\n  "containerEnv": {"§": "1"},\n}'),
    ("task.json", '{"environment": [{"name": "§", "value": "1"}]}'),
    ("package.json", '{"scripts": {"test": "cross-env §=1 pytest"}}'),
    ("asv.conf.json", '{"matrix": {"env_nobuild": {"§": ["1", "2"]}}}'),
    ("run.bat", "@echo off\r\nset §=1\r\n"),
    ("run.cmd", 'if "%A%"=="1" set "§=1"'),
    ("run.bat", "SET §=1"),
    ("run.bat", "setx § 1"),
    ("run.ps1", "$Env:§ = 1"),
    ("run.ps1", '${env:§}="1"'),
    ("run.ps1", '[Environment]::SetEnvironmentVariable("§", "1")'),
    ("run.ps1", 'Set-Item -Path Env:§ -Value "1"'),
    ("run.fish", "set -gx § 1"),
    ("run.csh", "setenv § 1"),
    ("module.lua", 'setenv("§", "1")'),
    ("Makefile", "test:\n\t§=1 pytest"),
    ("Makefile", "test:\n\t@§=1 $(PYTHON) -m pytest"),
    ("Makefile", "test:\n\tA=1 \\\n\t§=1 \\\n\tpytest"),
    ("Makefile", "export § := 1"),
    ("meson.build", "test_env.set('§', '1')"),
    ("flake.nix", 'mkShell {\n  § = "1";\n}'),
    ("Job.java", 'builder.environment().put("§", "1");'),
    ("build.gradle", "environment '§', '1'"),
    ("python-job.spec", "%check\n§=1 %pytest"),
    ("spark-defaults.conf", "spark.executorEnv.§ 1"),
    ("crontab", "§=1\n* * * * * python job.py"),
    ("azure.yml", 'steps:\n- script: echo "##vso[task.setvariable variable=§]1"'),
    ("Makefile", "test: export § = 1"),
    ("Makefile", "§ ?= 1\nexport §".replace("export §", f"export {TYPO} {REAL}")),
    ("justfile", 'export § := "1"'),
    ("Procfile", "web: §=1 gunicorn app"),
    ("CMakeLists.txt", "set(ENV{§} 1)"),
    ("CMakeLists.txt", 'set_tests_properties(a PROPERTIES ENVIRONMENT "A=1;§=1")'),
    ("BUILD.bazel", 'py_test(\n    env = {"§": "1"},\n)'),
    (".bazelrc", "test --test_env=§=1"),
    ("main.nf", 'process A {\n  script:\n  """\n  export §=${task.cpus}\n  """\n}'),
    ("nextflow.config", "env {\n  A = 1\n  § = 1\n}"),
    ("nextflow.config", "env.§ = '1'"),
    ("Snakefile", 'rule a:\n    shell: "§={threads} python job.py"'),
    ("Snakefile", 'os.environ["§"] = "1"\nrule a:\n    input: "b"'),
    ("task.wdl", "command <<<\n  export §=~{cpus}\n>>>"),
    ("tool.cwl", "envDef:\n  §: '1'"),
    ("tool.cwl", "envDef:\n  - envName: §\n    envValue: '1'"),
    ("image.def", "%environment\n    export §=1"),
    ("image.def", "%environment\n    §=1"),
    ("Jenkinsfile", "environment {\n  § = '1'\n}"),
    ("Jenkinsfile", "withEnv(['§=1']) { sh 'pytest' }"),
    ("job.sub", 'environment = "A=1 §=1"'),
    ("main.tf", 'env {\n  name  = "§"\n  value = "1"\n}'),
    ("main.tf", 'environment {\n  variables = {\n    § = "1"\n  }\n}'),
    ("run.xml", '<env name="§" value="1" />'),
    ("tool.xml", '<environment_variable name="§">1</environment_variable>'),
    ("tool.xml", "<command><![CDATA[export §=1 && job]]></command>"),
    ("shell.nix", 'env.§ = "1";'),
    ("setup.R", 'Sys.setenv(§ = "1")'),
    ("setup.R", 'Sys.setenv(A = "1", "§" = "1")'),
    ("setup.jl", 'ENV["§"] = "1"'),
    ("main.js", 'process.env.§ = "1";'),
    ("main.go", 'os.Setenv("§", "1")'),
    ("main.rs", 'command.env("§", "1");'),
    ("run.pl", '$ENV{§} = "1";'),
    ("job.sh.j2", "export §={{ count }}"),
    ("Dockerfile", "ENV A=1 \\\n    §=1"),
    ("Dockerfile", 'CMD ["sh", "-c", "§=1 python app.py"]'),
    ("Dockerfile", "# escape=`\nENV A=C:\\ `\n    §=1"),
    ("app.env", "§: 1"),
    (".envrc", "export §=1"),
    ("a.ipynb", '{"cells": [{"cell_type": "code", "source": ["!§=1 python job.py"]}]}'),
]
PLACES = [
    *(("a.py", f"import os\n{text}") for text in PYTHON),
    *(("a.sh", text) for text in SHELL),
    *(("a.yaml", text) for text in YAML),
    *(("a.toml", text) for text in TOML),
    *OTHERS,
]

LOOKALIKES = [
    ("README.md", "export §=1"),
    ("docs/guide.rst", "§=1 pytest"),
    ("build.log", "export §=1"),
    ("slurm-1.out", "+ export §=1"),
    ("a.c", 'setenv("§", "1", 1);\n#define § 1'),
    ("a.py", '§ = "1"\nclass A:\n    §: int = 1\nA.§ = 2'),
    ("a.py", '"""Run it with §=1 python job.py."""\n# os.environ["§"] = "1"'),
    ("a.py", 'print("Set §=1 to go faster")\nraise ValueError("export §=1")'),
    ("a.py", 'log.info(f"§={count}")\nparser.add_argument("-a", help="as §=1 does")'),
    ("a.py", 'note = "With §=1 it is slow"'),
    ("a.py", 'note = "§=1 is not supported"'),
    ("a.py", 'import os\nos.environ.pop("§", None)\nmonkeypatch.delenv("§", False)'),
    ("a.py", 'import os\nfor name in ["§"]:\n    print(os.environ[name])'),
    ("a.py", "def start(§=None): pass"),
    ("a.py", 'with pytest.raises(Error):\n    run(env={"§": "1"})'),
    ("a.sh", '# export §=1\necho "export §=1"\necho §=1 >> log.txt\n§=1'),
    ("a.sh", 'cat <<EOF\nexport §=1\nEOF\ngrep "§=1" log\nunset §'),
    ("a.sh", 'usage() { echo "§=1 $0" >&2; }\nsed -i "s/§=1/§=0/" job'),
    ("a.sh", "cat > notes.md <<EOF\nexport §=1\nEOF\ncat >&2 <<EOF\nexport §=1\nEOF"),
    ("a.sh", 'cat > /dev/tty <<EOF\nexport §=1\nEOF\ncat > "$LOG" <<EOF\nexport §=1\nEOF'),
    ("a.yaml", "# §: 1\ndescription: §=1 pytest\nname: export §=1"),
    ("a.yaml", "body:\n  - attributes:\n      value: Try §=1 first"),
    ("a.ipynb", '{"cells": [{"cell_type": "code", "source": [], "outputs": ["env: §=1"]}]}'),
    ("run.bat", "REM set §=1\n:: set §=1\necho set §=1"),
    ("Makefile", '§ = 1\n# export §=1\nhelp:\n\t@echo "§=1 make test"'),
    ("CMakeLists.txt", 'set(§ 1)\noption(§ "Why" ON)\nadd_definitions(-D§=1)'),
    ("main.js", 'const § = 1;\n// process.env.§ = "1"'),
    ("main.go", "const (\n\t§ = 1\n)"),
    ("a.toml", "# § = 1\ndescription = 'export §=1'"),
]


def places_of(name, text):
    lines = enumerate(text.split("\n"), start=1)
    return [
        (number, column + 1)
        for number, line in lines
        for column in range(len(line))
        if line.startswith(name, column)
    ]


@pytest.mark.parametrize(("name", "text"), PLACES)
def test_a_typo_is_found_at_its_very_place(name, text):
    write(text.replace("§", REAL).encode(), name)
    assert findings(".") == []
    write((text := text.replace("§", TYPO)).encode(), name)
    found = findings(".")
    assert {each["help"] for each in found} == {f"did you mean {REAL}?"}
    expected = places_of(TYPO, text)[: 1 if "?=" in text else None]
    assert [(each["line"], each["column"]) for each in found] == expected


@pytest.mark.parametrize(("name", "text"), LOOKALIKES)
def test_what_sets_nothing_stays_silent(name, text):
    for variable in (TYPO, MYTH):
        write(text.replace("§", variable).encode(), name)
        assert findings(".") == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", 'options = {"%s": %s}'),
        ("a.yaml", "anything: {%s: %s}"),
        ("a.py", 'builder.config("spark.executorEnv.%s", %s)'),
        ("a.py", 'options = {"spark.executorEnv.%s": %s}'),
        ("a.yaml", "docker_env_%s: %s"),
        ("a.json", '{"%s": %s}'),
        ("Makefile", "export %s := %s"),
    ],
)
def test_an_unsure_place_is_judged_only_where_the_mistake_is_plain(name, text):
    def rules(variable, value):
        write(text % (variable, value), name)
        return [each["rule"] for each in findings(".")]

    assert rules("NUMBA_WIDGETS", '"1"') == rules("CUDA_ARCH", '"1"') == []
    assert rules(MYTH, '"1"') == rules("CUDA_PAH", '"a"') == ["unknown-variable"]
    assert rules("NUMBA_OPT", '"9"') == ["invalid-value"]
    assert rules("NUMBA_OPT", '"the level to use"') == rules("NUMBA_OPT", '"LEVEL"') == []


def test_a_word_that_numba_would_misread_is_found_on_its_way_to_spark():
    write('builder.config("spark.executorEnv.NUMBA_DISABLE_JIT", "true")', "a.py")
    assert [each["rule"] for each in findings(".")] == ["misread-value"]


def test_a_file_that_was_not_understood_is_not_counted_as_checked():
    write("export NUMBA_OPT=1", "a.sh")
    write("import os\nos.environ['NUMBA_OPT'] = '1' (", "broken.py")
    write("export NUMBA_OPT=1".encode("utf-16"), "wide.ps1")
    result = config("validate", ".")
    assert result.stdout == "No findings in 1 file; 2 more could not be fully checked.\n"
    assert "broken.py" in result.stderr
    assert "wide.ps1" in result.stderr
