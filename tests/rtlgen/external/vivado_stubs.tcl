# Runs package_ip.tcl with fakes of Vivado's commands, and prints each property that it sets.
# An object is the path of its names. Arguments: the script, then the module's ports.
set ports [lassign $argv script]
set argv {some-part out}

namespace eval ipx {}
foreach command {
  create_project update_compile_order close_project ipx::package_project ipx::remove_all_bus_interface
  ipx::create_xgui_files ipx::update_checksums ipx::check_integrity ipx::get_memory_maps
  ipx::get_address_spaces
} {
  proc $command args {}
}
foreach kind {bus_interface port_map bus_parameter memory_map address_block address_space} {
  proc ipx::add_$kind {name parent} {return $parent/$name}
}
proc ipx::current_core {} {return core}
proc ipx::save_core {core} {puts "saved yes"}
proc ipx::get_ports {pattern -of_objects core} {lsearch -all -inline $::ports $pattern}
proc current_fileset {} {return sources}
proc get_property {name object} {return $object}
proc set_property {name value object} {puts "$object.$name $value"}
proc add_files {-norecurse files} {
  foreach path $files {puts "[file tail $path] [file exists $path]"}
}

source $script
