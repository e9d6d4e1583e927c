# Package the bittrue core for Vivado's IP catalog:
#
#   vivado -mode batch -source package_ip.tcl -tclargs PART OUT
#
# Then add the folder OUT to a project's IP repositories.

if {[llength $argv] != 2} {
  error "usage: vivado -mode batch -source package_ip.tcl -tclargs PART OUT"
}
set part [lindex $argv 0]
set out [file normalize [lindex $argv 1]]
set here [file dirname [file normalize [info script]]]
set folder [file dirname $here]

set listing [open [file join $folder files.f]]
set sources {}
foreach name [split [string trim [read $listing]] "\n"] {
  lappend sources [file join $folder $name]
}
close $listing
lappend sources [file join $here bittrue_core_ip.v]

create_project -force bittrue_core_ip [file join $out project] -part $part
add_files -norecurse $sources
set_property top bittrue_core_ip [current_fileset]
update_compile_order -fileset sources_1
ipx::package_project -root_dir [file join $out bittrue_core] -vendor bittrue -library generated \
  -taxonomy /UserIP -import_files

set core [ipx::current_core]
set_property name bittrue_core $core
set_property display_name "bittrue core" $core
set_property description "A programmable neural network core with external memory" $core

# Replace whatever Vivado inferred from the ports' names.
ipx::remove_all_bus_interface $core
foreach map [ipx::get_memory_maps -of_objects $core] {
  ipx::remove_memory_map [get_property name $map] $core
}
foreach space [ipx::get_address_spaces -of_objects $core] {
  ipx::remove_address_space [get_property name $space] $core
}

# `ports` pairs each logical name with a port of the module.
proc add_interface {core name type mode ports parameters} {
  set bus [ipx::add_bus_interface $name $core]
  set_property bus_type_vlnv xilinx.com:${type}:1.0 $bus
  set_property abstraction_type_vlnv xilinx.com:${type}_rtl:1.0 $bus
  set_property interface_mode $mode $bus
  foreach {logical physical} $ports {
    set_property physical_name $physical [ipx::add_port_map $logical $bus]
  }
  foreach {parameter value} $parameters {
    set_property value $value [ipx::add_bus_parameter $parameter $bus]
  }
  return $bus
}

proc axi_ports {core prefix} {
  set ports {}
  foreach port [ipx::get_ports ${prefix}_* -of_objects $core] {
    set name [get_property name $port]
    lappend ports [string toupper [lindex [split $name _] end]] $name
  }
  return $ports
}

set slave [add_interface $core s_axil interface:aximm slave [axi_ports $core s_axil] {PROTOCOL AXI4LITE}]
set master [add_interface $core m_axi interface:aximm master [axi_ports $core m_axi] \
  {PROTOCOL AXI4 SUPPORTS_NARROW_BURST 0}]
add_interface $core aclk signal:clock slave {CLK aclk} {ASSOCIATED_BUSIF s_axil:m_axi ASSOCIATED_RESET aresetn}
add_interface $core aresetn signal:reset slave {RST aresetn} {POLARITY ACTIVE_LOW}
add_interface $core irq signal:interrupt master {INTERRUPT irq} {SENSITIVITY LEVEL_HIGH}

set registers [ipx::add_address_block registers [ipx::add_memory_map s_axil $core]]
set_property range 4096 $registers
set_property width 32 $registers
set_property usage register $registers
set_property slave_memory_map_ref s_axil $slave

set space [ipx::add_address_space m_axi $core]
set_property range 4294967296 $space
set_property width 32 $space
set_property master_address_space_ref m_axi $master

ipx::create_xgui_files $core
ipx::update_checksums $core
ipx::check_integrity $core
ipx::save_core $core
close_project
