<?xml version="1.0"?>
<ruleset name="Lockstorm">
  <file>../harness/drivers</file>
  <arg name="extensions" value="php"/>
  <rule ref="PSR12"/>
  <rule ref="Generic.CodeAnalysis.UnusedFunctionParameter">
    <!-- A logger has to take what its interface names. -->
    <exclude name="Generic.CodeAnalysis.UnusedFunctionParameter.FoundInExtendedClassBeforeLastUsed"/>
  </rule>
  <rule ref="Generic.PHP.RequireStrictTypes"/>
  <rule ref="Generic.PHP.Syntax"/>
  <rule ref="Generic.Files.LineLength">
    <properties><property name="lineLimit" value="100"/></properties>
  </rule>
</ruleset>
