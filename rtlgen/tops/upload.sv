  bt_pkg::host_t host;
  bt_upload u_upload (.clk_i(clk), .rst_i(rst), .valid_i(cfg_valid), .byte_i(cfg_byte), .host_o(host));

