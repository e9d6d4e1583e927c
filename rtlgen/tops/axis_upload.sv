  bt_pkg::host_t host;
  logic          waiting, misframed, bad_upload;

  assign frame_error = misframed || bad_upload;

  bt_axis_upload #(.Bytes(${stream_bytes}), .LastMemory(${last_memory})) u_upload (
    .clk_i(aclk), .rst_i(!aresetn), .error_o(bad_upload),
    .valid_i(s_cfg_tvalid), .ready_o(s_cfg_tready), .data_i(s_cfg_tdata), .keep_i(${keep}), .last_i(s_cfg_tlast),
    .start_i(waiting), .start_o(start), .done_i(done), .host_o(host)
  );

