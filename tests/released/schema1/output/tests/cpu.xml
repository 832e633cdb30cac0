<?xml version='1.0' encoding='utf-8'?>
<testsuites name="cpu">
  <testsuite tests="1" failures="0" skipped="0" errors="0" name="cpu: scripted-1.0+cpu-py3-none-manylinux_2_28_x86_64.whl">
    <properties>
      <property name="sha256" value="99a3f1ae37675c2ad8e306421c4a85770d5082804c2b9c7b5702240832f3aa97" />
    </properties>
    <testcase classname="scripted-1.0+cpu-py3-none-manylinux_2_28_x86_64.whl" name="imports" time="0.07" />
  </testsuite>
  <testsuite tests="1" failures="0" skipped="0" errors="0" name="cpu: scripted-1.0-cpu_py312_0.conda">
    <properties>
      <property name="sha256" value="56a62ee481fb942802dd3318475910c337b8f8ebe5b1ae2cb0f93add6cc51c6e" />
    </properties>
    <testcase classname="scripted-1.0-cpu_py312_0.conda" name="imports" time="0.06" />
  </testsuite>
</testsuites>
